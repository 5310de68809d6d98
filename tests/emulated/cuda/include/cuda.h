// What TVM's kernels use of CUDA's language, for g++. Helpers are inlined, since a lane's place is its address.
#pragma once
#include <stdint.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CUDART_INF __builtin_inf()
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN __builtin_nan("")
#define CUDART_NAN_F __builtin_nanf("")

struct dim3 { unsigned x, y, z; };
extern "C" const dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" void __syncthreads();
extern "C" unsigned emulated_lane();

#define VECTORS(name, T) \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  __forceinline__ name##2 make_##name##2(T x, T y) { return {x, y}; } \
  __forceinline__ name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  __forceinline__ name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(char, signed char)
VECTORS(uchar, unsigned char) VECTORS(short, short) VECTORS(ushort, unsigned short) VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(erf) UNARY(sqrt)
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(nearbyint)
extern "C" float powf(float, float), fmodf(float, float);
extern "C" double pow(double, double), fmod(double, double);
__forceinline__ float rsqrtf(float x) { return 1 / sqrtf(x); }
// Like CUDA's, they pass over a NaN.
template <class T> __forceinline__ T max(T a, T b) { return a < b || a != a ? b : a; }
template <class T> __forceinline__ T min(T a, T b) { return b < a || a != a ? b : a; }

#ifdef EMULATED_FAST_MATH
#define powf(x, y) exp2f((y) * log2f(x))
#endif

// In lockstep, every lane has stored its value before the first one loads.
template <class T> static T emulated_exchange[32];
template <class T> __forceinline__ T emulated_shuffle(T value, int source, int width) {
  unsigned lane = emulated_lane();
  emulated_exchange<T>[lane] = value;
  return emulated_exchange<T>[source < 0 || source >= width ? lane : lane / width * width + source];
}
#define __shfl_sync(mask, value, source, width) emulated_shuffle(value, int(source) % (width), width)
#define __shfl_down_sync(mask, value, by, width) emulated_shuffle(value, int(emulated_lane() % (width) + (by)), width)
#define __activemask() 0xffffffffu
#define __syncwarp(...)

struct emulated_argument {
  void* address;
  template <class T> __forceinline__ operator T() const { return *(T*)address; }
};
struct emulated_kernel { void (*call)(void**); unsigned long shared_bytes; char *image, *image_end; };
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
