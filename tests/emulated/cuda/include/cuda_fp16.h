// Half precision is not emulated. A kernel that uses it does not compile.
#include <cuda.h>
