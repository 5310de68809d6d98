"""The Python interface, which the commands are thin over. Bad input raises `InputError` with their message."""
