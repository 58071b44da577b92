#define VALUE 5000
