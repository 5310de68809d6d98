"""Networks: importing them into TVM, compiling them whole, and running them in each runtime."""
