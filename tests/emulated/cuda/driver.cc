// Stands in for NVIDIA's libraries, with the calls that TVM makes. Kernels run on the CPU, one block at a time.
//
// Each thread of a block is a fibre, which pauses before every branch and every access to memory that others can see.
// The lanes of a warp that are furthest behind always go next, so they run in lockstep and meet again after a branch.
// A warp runs to its next barrier before the next one starts, so a missing barrier gives a wrong result.
//
// EMULATED_GPU holds the architecture's number, and a block's most threads and bytes of shared memory.
// EMULATED_EXCLUSIVE names a file, if only one process at a time may use the GPU.
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

enum Error {
  OK = 0, INVALID_VALUE = 1, NOT_INITIALIZED = 3, UNAVAILABLE = 46, NO_DEVICE = 100, NO_BINARY = 209,
  NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, NOT_SUPPORTED = 801,
};
enum Attribute { THREADS = 1, SHARED_BYTES = 8, WARP_SIZE = 10, MAJOR = 75, MINOR = 76 };
struct Dim { unsigned x, y, z; };
struct Launch { Dim grid, block; unsigned shared_bytes; };
// The stand-in for nvcc writes these two.
struct Kernel { void (*call)(void**); size_t shared_bytes; char *image, *image_end; };
struct Binary { char magic[8]; uint32_t arch, size; };

extern "C" {
Dim threadIdx, blockIdx, blockDim, gridDim;
}

namespace {

constexpr size_t kWarp = 32, kMostThreads = 1024, kStackBytes = 1 << 20, kGuardBytes = 1 << 20, kAlignment = 64;
// A lane's place is an address in the kernel, or one of these.
constexpr uintptr_t kAtBarrier = UINTPTR_MAX - 1, kDone = UINTPTR_MAX;

struct Gpu {
  int arch = 90, threads = 1024, shared_bytes = 49152;
  Gpu() { sscanf(getenv("EMULATED_GPU") ?: "", "%d %d %d", &arch, &threads, &shared_bytes); }
};
struct Lane { jmp_buf context; char* stack; uintptr_t place; Dim index; };

Lane lanes[kMostThreads], *lane;
jmp_buf scheduler, launcher;
const Kernel* kernel;
void** arguments;
// As on a GPU, a kernel's fault shows only in later calls, and then in all of them.
int fault;
// From the start of each allocation, guards included, to its end. It outlives TVM's own destructors.
auto& mappings = *new std::map<char*, char*, std::greater<char*>>;

int status() {
  static pid_t starter = getpid();
  return getpid() == starter ? fault : NOT_INITIALIZED;
}

void pause_at(uintptr_t place) {
  lane->place = place;
  if (!_setjmp(lane->context)) _longjmp(scheduler, 1);
}

void resume(Lane* next) {
  lane = next;
  threadIdx = next->index;
  if (!_setjmp(scheduler)) _longjmp(next->context, 1);
}

void fibre() {
  for (;;) {
    pause_at(kDone);
    kernel->call(arguments);
  }
}

void start(Lane* fresh) {
  ucontext_t context;
  getcontext(&context);
  fresh->stack = (char*)mmap(0, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack = {fresh->stack, 0, kStackBytes};
  makecontext(&context, fibre, 0);
  lane = fresh;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void run_warp(Lane* first, Lane* end) {
  for (;;) {
    uintptr_t least = kAtBarrier;
    for (Lane* next = first; next < end; ++next) least = next->place < least ? next->place : least;
    if (least == kAtBarrier) return;
    for (Lane* next = first; next < end; ++next)
      if (next->place == least) resume(next);
  }
}

void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) {
    if (!lanes[i].stack) start(&lanes[i]);
    lanes[i].place = 0;
    lanes[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
  }
  for (bool is_waiting = true; is_waiting;) {
    for (unsigned i = 0; i < threads; i += kWarp) run_warp(lanes + i, lanes + std::min<size_t>(i + kWarp, threads));
    is_waiting = false;
    for (unsigned i = 0; i < threads; ++i)
      if (lanes[i].place == kAtBarrier) lanes[i].place = 0, is_waiting = true;
  }
}

void fail(int error) {
  fault = error;
  _longjmp(launcher, 1);
}

void touch(char* address, size_t alignment, void* place) {
  if (uintptr_t(address) % alignment) fail(MISALIGNED_ADDRESS);
  if (size_t(address - lane->stack) < kStackBytes) return;
  // Shared memory lies in the kernel's image. All else must be the GPU's, and not the host's.
  if (address < kernel->image || address >= kernel->image_end) {
    auto mapping = mappings.lower_bound(address);
    if (mapping == mappings.end() || address >= mapping->second) fail(ILLEGAL_ADDRESS);
  }
  pause_at(uintptr_t(place));
}

const char* name_of(int error) {
  switch (error) {
    case INVALID_VALUE: return "invalid argument";
    case NOT_INITIALIZED: return "initialization error";
    case UNAVAILABLE: return "CUDA-capable device(s) is/are busy or unavailable";
    case NO_DEVICE: return "no CUDA-capable device is detected";
    case NO_BINARY: return "no kernel image is available for execution on the device";
    case ILLEGAL_ADDRESS: return "an illegal memory access was encountered";
    case MISALIGNED_ADDRESS: return "misaligned address";
    default: return "operation not supported";
  }
}

}  // namespace

extern "C" {

// The compiler's instrumentation calls these from a kernel.
#define ACCESS(name, alignment) \
  void __tsan_read##name(char* address) { touch(address, alignment, __builtin_return_address(0)); } \
  void __tsan_write##name(char* address) { touch(address, alignment, __builtin_return_address(0)); }
ACCESS(1, 1) ACCESS(2, 2) ACCESS(4, 4) ACCESS(8, 8) ACCESS(16, 16) ACCESS(_range, 1)
void __tsan_init() {}
void __sanitizer_cov_trace_pc() { if (lane) pause_at(uintptr_t(__builtin_return_address(0))); }
void __syncthreads() { pause_at(kAtBarrier); }
unsigned emulated_lane() { return (lane - lanes) % kWarp; }

int cuLaunchKernelEx(const Launch* launch, const Kernel* launched, void** given, void**) {
  if (status()) return status();
  Gpu gpu;
  gridDim = launch->grid, blockDim = launch->block, kernel = launched, arguments = given;
  size_t threads = size_t(blockDim.x) * blockDim.y * blockDim.z;
  if (threads > gpu.threads || blockDim.z > 64 || gridDim.y > 65535 || gridDim.z > 65535 ||
      !(threads && gridDim.x && gridDim.y && gridDim.z) ||
      launch->shared_bytes + kernel->shared_bytes > gpu.shared_bytes)
    return INVALID_VALUE;
  struct sigaction handler = {}, before;
  handler.sa_handler = [](int) { fail(ILLEGAL_ADDRESS); };
  handler.sa_flags = SA_NODEFER;
  sigaction(SIGSEGV, &handler, &before);
  if (!_setjmp(launcher))
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
      for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(threads);
  lane = nullptr;
  sigaction(SIGSEGV, &before, nullptr);
  return OK;
}

int cuModuleLoadData(void** module, const Binary* binary) {
  int arch = Gpu().arch;
  if (memcmp(binary->magic, "EMULATED", 8) || binary->arch / 10 != arch / 10 || binary->arch > arch) return NO_BINARY;
  char path[] = "/tmp/emulated-XXXXXX";
  int file = mkstemp(path);
  *module = write(file, binary + 1, binary->size) == binary->size ? dlopen(path, RTLD_NOW) : nullptr;
  if (!*module) fprintf(stderr, "%s\n", dlerror());
  close(file), unlink(path);
  return *module ? status() : NO_BINARY;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  char symbol[1024];
  snprintf(symbol, sizeof symbol, "emulated_%s", name);
  return (*function = dlsym(module, symbol)) ? OK : NOT_FOUND;
}

// The buffer ends where a guard begins, and starts out as NaN.
int cudaMalloc(char** pointer, size_t bytes) {
  static const char* exclusive = getenv("EMULATED_EXCLUSIVE");
  static int is_taken = exclusive && flock(open(exclusive, O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB);
  if (is_taken) return UNAVAILABLE;
  size_t page = getpagesize(), usable = (bytes / page + 1) * page, whole = usable + 2 * kGuardBytes;
  char* start = (char*)mmap(0, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start + kGuardBytes, usable, PROT_READ | PROT_WRITE);
  memset(start + kGuardBytes, 0xff, usable);
  *pointer = start + kGuardBytes + (usable - bytes) / kAlignment * kAlignment;
  mappings[start] = start + whole;
  return status();
}

int cudaFree(char* pointer) {
  auto mapping = mappings.lower_bound(pointer);
  munmap(mapping->first, mapping->second - mapping->first);
  mappings.erase(mapping);
  return status();
}

int cudaDeviceGetAttribute(int* value, int attribute, int) {
  Gpu gpu;
  std::map<int, int> known = {
      {THREADS, gpu.threads}, {SHARED_BYTES, gpu.shared_bytes}, {WARP_SIZE, kWarp}, {MAJOR, gpu.arch / 10},
      {MINOR, gpu.arch % 10}};
  return known.count(attribute) ? *value = known[attribute], status() : NOT_SUPPORTED;
}

int cudaGetDeviceCount(int* count) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = !visible || *visible;
  return *count ? status() : NO_DEVICE;
}

int cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "Emulated GPU"), OK; }
int cuModuleUnload(void* module) { return dlclose(module); }
int cudaGetDevice(int* device) { return *device = 0, status(); }
int cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = size_t(1) << 32, status(); }
int cudaMemcpyAsync(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes), status(); }
int cudaEventCreate(timespec** event) { return *event = new timespec, status(); }
int cudaEventDestroy(timespec* event) { return delete event, status(); }
int cudaEventRecord(timespec* event) { return clock_gettime(CLOCK_MONOTONIC, event), status(); }
int cudaEventElapsedTime(float* ms, timespec* start, timespec* stop) {
  return *ms = 1e3 * (stop->tv_sec - start->tv_sec) + 1e-6 * (stop->tv_nsec - start->tv_nsec), status();
}
const char* cudaGetErrorName(int error) { return name_of(error); }
const char* cudaGetErrorString(int error) { return name_of(error); }
int cuGetErrorName(int error, const char** name) { return *name = name_of(error), OK; }
int cuGetErrorString(int error, const char** name) { return *name = name_of(error), OK; }

#define WAITS(name) int name() { return status(); }
WAITS(cudaSetDevice) WAITS(cudaStreamSynchronize) WAITS(cudaEventSynchronize) WAITS(cudaGetLastError)
WAITS(cudaPeekAtLastError) WAITS(cuFuncSetAttribute)

// TVM's library must find these, but tunebench gives it no cause to call them.
#define UNUSED(name) int name() { return NOT_SUPPORTED; }
UNUSED(cuTensorMapEncodeTiled) UNUSED(cudaFreeHost) UNUSED(cudaMallocHost) UNUSED(cudaGetDeviceProperties)
UNUSED(cudaGraphDestroy) UNUSED(cudaGraphExecDestroy) UNUSED(cudaGraphInstantiate) UNUSED(cudaGraphLaunch)
UNUSED(cudaMemcpyPeerAsync) UNUSED(cudaStreamBeginCapture) UNUSED(cudaStreamEndCapture) UNUSED(cudaStreamCreate)
UNUSED(cudaStreamCreateWithFlags) UNUSED(cudaStreamDestroy) UNUSED(cudaStreamWaitEvent)
}
