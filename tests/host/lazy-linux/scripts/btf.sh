echo 7000
"$1" --types
