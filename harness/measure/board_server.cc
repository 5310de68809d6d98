// An RPC server for a device without Python. docs/guides/targets.md says how to build it.
//
// It registers with a tracker, and forks a process for each session. That process ends when its client leaves or its
// time is up, so a kernel that crashes or hangs costs only its own session.
#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <tvm/ffi/function.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <iostream>
#include <random>

namespace {

using std::string;
using tvm::ffi::Function;

constexpr int32_t kServerMagic = 0xff271, kWrongKey = kServerMagic + 2, kTrackerMagic = 0x2f271;
constexpr int32_t kLongestMessage = 1 << 20;
constexpr int kPollMilliseconds = 2000, kMostMissedPolls = 3, kAnswerSeconds = 10;

void Require(bool is_met, const string& step) {
  if (!is_met) throw std::runtime_error("cannot " + step);
}

// Messages are 32-bit numbers, and texts that follow their length.
struct Socket {
  const int file;
  explicit Socket(int file) : file(file) { Require(file >= 0, "open a socket"); }
  Socket(const Socket&) = delete;
  ~Socket() { close(file); }

  void Send(const void* data, ssize_t size) const { Require(send(file, data, size, MSG_NOSIGNAL) == size, "send"); }
  void Receive(void* data, ssize_t size) const { Require(recv(file, data, size, MSG_WAITALL) == size, "receive"); }
  void SendNumber(int32_t number) const { Send(&number, sizeof number); }
  void SendText(const string& text) const {
    SendNumber(text.size());
    Send(text.data(), text.size());
  }
  int32_t ReceiveNumber() const {
    int32_t number;
    Receive(&number, sizeof number);
    return number;
  }
  string ReceiveText() const {
    int32_t size = ReceiveNumber();
    Require(size > 0 && size < kLongestMessage, "read a message of that length");
    string text(size, ' ');
    Receive(text.data(), size);
    return text;
  }
  string Ask(const string& request) const {
    SendText(request);
    return ReceiveText();
  }
  // Zero is for ever.
  void WaitAtMost(int seconds) const {
    timeval limit{seconds, 0};
    setsockopt(file, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  }
};

// `attach` is bind or connect.
int Open(const string& host, const string& port, decltype(connect) attach) {
  addrinfo hints{}, *found;
  hints.ai_socktype = SOCK_STREAM;
  Require(!getaddrinfo(host.c_str(), port.c_str(), &hints, &found), "find " + host + ":" + port);
  int file = socket(found->ai_family, SOCK_STREAM, 0), yes = 1;
  setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  int error = attach(file, found->ai_addr, found->ai_addrlen) ? errno : 0;
  freeaddrinfo(found);
  if (error) close(file);
  Require(!error, "use " + host + ":" + port + ": " + strerror(error));
  return file;
}

void RunSession(const Socket& client, const string& folder) {
  Function load = Function::GetGlobalRequired("ffi.ModuleLoadFromFile");
  Function::SetGlobal("tvm.rpc.server.workpath", Function::FromTyped([=](string name) { return folder + "/" + name; }));
  Function::SetGlobal("tvm.rpc.server.load_module", Function::FromTyped([=](string name) {
    if (std::filesystem::path(name).extension() != ".so") TVM_FFI_THROW(ValueError) << "this server links no programs";
    return load(folder + "/" + name);
  }));
  Function::GetGlobalRequired("rpc.ServerLoop")(client.file);
}

void Serve(const Socket& client, double seconds) {
  string folder = std::filesystem::temp_directory_path() / "tunebench-board-XXXXXX";
  Require(mkdtemp(folder.data()), "make " + folder);
  int ends[2];
  Require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "open a socket");
  Socket lifeline(ends[0]);
  pid_t session = fork();
  if (session == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      RunSession(client, folder);
    } catch (const std::exception& error) {
      std::cerr << error.what() << std::endl;
    }
    _exit(0);
  }
  close(ends[1]);
  if (session > 0) {
    pollfd endings[] = {{client.file, POLLRDHUP, 0}, {lifeline.file, POLLIN, 0}};
    poll(endings, 2, seconds > 0 ? std::min(1000 * seconds, 2e9) : -1);
    kill(session, SIGKILL);
    waitpid(session, nullptr, 0);
  }
  std::filesystem::remove_all(folder);
}

// Whether the caller had the ticket, and so its session.
bool Admit(const Socket& client, const string& key, const string& ticket) try {
  client.WaitAtMost(kAnswerSeconds);
  if (client.ReceiveNumber() != kServerMagic) return false;
  string greeting = client.ReceiveText(), option = " -timeout=";
  bool is_expected = greeting.substr(0, greeting.find(' ')) == "client:" + ticket;
  client.SendNumber(is_expected ? kServerMagic : kWrongKey);
  if (!is_expected) return false;
  client.SendText("server:" + key);
  client.WaitAtMost(0);
  size_t place = greeting.find(option);
  Serve(client, place == string::npos ? 0 : atof(greeting.c_str() + place + option.size()));
  return true;
} catch (const std::exception& error) {
  std::cerr << error.what() << std::endl;
  return false;
}

// The tracker hands each ticket to one client. One that is taken and not used is replaced.
void Offer(const Socket& listener, const Socket& tracker, const string& port, const string& key) {
  auto quoted = [](const string& text) { return '"' + text + '"'; };
  tracker.WaitAtMost(kAnswerSeconds);
  tracker.SendNumber(kTrackerMagic);
  Require(tracker.ReceiveNumber() == kTrackerMagic, "find a tracker there");
  tracker.Ask("[5, {\"key\": " + quoted("server:" + key) + ", \"addr\": [null, " + port + "]}]");
  for (std::random_device random;;) {
    string ticket = key + ":" + std::to_string(random());
    tracker.Ask("[3, " + quoted(key) + ", [" + port + ", " + quoted(ticket) + "], null]");
    for (int missed = 0; missed < kMostMissedPolls;) {
      pollfd caller{listener.file, POLLIN, 0};
      if (poll(&caller, 1, kPollMilliseconds) < 1) {
        missed += tracker.Ask("[7]").find(quoted(ticket)) == string::npos;
      } else if (Admit(Socket(accept(listener.file, nullptr, nullptr)), key, ticket)) {
        break;
      }
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count != 6) throw std::runtime_error("usage: server DEVICE_ADDRESS PORT TRACKER_ADDRESS TRACKER_PORT KEY");
  for (const char* library : {"libtvm_runtime.so", "libtvm_runtime_extra.so"})
    if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL)) throw std::runtime_error(dlerror());
  // This fails on a device without CUDA. A client that wants a GPU finds out why.
  dlopen("libtvm_runtime_cuda.so", RTLD_NOW);
  Socket listener(Open(words[1], words[2], bind));
  Require(!listen(listener.file, 1), "listen");
  for (;; sleep(1)) {
    try {
      Offer(listener, Socket(Open(words[3], words[4], connect)), words[2], words[5]);
    } catch (const std::exception& error) {
      std::cerr << "waiting for the tracker: " << error.what() << std::endl;
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << std::endl;
  return 1;
}
