"""kernel -> vm: a guest that virtme-ng launches and SSH reaches."""
