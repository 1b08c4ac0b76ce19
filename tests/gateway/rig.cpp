// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/rig.hpp"

#include <rpcrdma/nfs.hpp>

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <stdexcept>
#include <system_error>

namespace rpcrdma::test {
namespace {

using rig_clock = std::chrono::steady_clock;

int checked(int status, const char* what) {
  if (status < 0)
    throw std::system_error(errno, std::generic_category(), what);
  return status;
}

endpoint name_of(int socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  checked(ask(socket, reinterpret_cast<sockaddr*>(&name), &size), "name a socket");
  return endpoint(reinterpret_cast<sockaddr&>(name));
}

std::string opaque(std::size_t size) {
  return words({size}) + noise(size) + std::string(-size % 4, '\0');
}

reply_handler store_in(result& slot) {
  return [&slot](const error& failure, const reply& answer) {
    slot = {true, failure, bytes_of(answer.body())};
  };
}

} // namespace

std::string words(std::initializer_list<std::size_t> values) {
  std::string bytes;
  for (const std::size_t value : values)
    for (const unsigned shift : {24U, 16U, 8U, 0U})
      bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string noise(std::size_t size) {
  std::string bytes;
  for (std::size_t index = 0; index < 251; ++index) // A prime, so that a shift shows.
    bytes += static_cast<char>((index * 7) + size);
  while (bytes.size() < size)
    bytes += bytes;
  bytes.resize(size);
  return bytes;
}

std::string nfs_call(std::uint32_t xid, std::uint32_t version, std::uint32_t procedure) {
  return words({xid, 0, 2, 100003, version, procedure, 0, 0, 0, 0});
}
std::string null_call(std::uint32_t xid) { return nfs_call(xid, 3, 0); }
std::string callback_call(std::uint32_t xid) {
  return words({xid, 0, 2, 0x4000'0000, 1, 0, 0, 0, 0, 0});
}
std::string write_call(std::uint32_t xid, std::size_t size) {
  return nfs_call(xid, 3, 7) + opaque(8) + words({0, 0, size, 0}) + opaque(size);
}
std::string read_call(std::uint32_t xid, std::size_t size) {
  return nfs_call(xid, 3, 6) + opaque(8) + words({0, 0, size});
}
std::string accepted_reply(std::uint32_t xid, std::uint32_t status) {
  return words({xid, 1, 0, 0, 0, status});
}
std::string read_reply(std::uint32_t xid, std::size_t size) {
  return accepted_reply(xid) + words({0, 0, size, 0}) + opaque(size);
}

std::uint32_t word_at(const std::string& bytes, std::size_t offset) {
  std::uint32_t value = 0;
  for (std::size_t index = 0; index < 4; ++index)
    value = (value << 8U) | static_cast<unsigned char>(bytes.at(offset + index));
  return value;
}

std::string framed(const std::string& record, std::size_t fragment) {
  std::string stream;
  std::size_t at = 0;
  for (; record.size() - at > fragment; at += fragment)
    stream += words({fragment}) + record.substr(at, fragment);
  return stream + words({0x8000'0000 | (record.size() - at)}) + record.substr(at);
}

std::string bytes_of(const message& source) {
  std::string bytes(source.size(), '\0');
  source.copy_to(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

message message_of(const std::string& bytes) {
  message made;
  made.append(std::as_bytes(std::span(bytes)));
  return made;
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

bool tcp_peer::pump() {
  const ssize_t sent =
      ::send(socket_, unsent.data() + sent_, unsent.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
  sent_ += static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
  if (sent_ == unsent.size()) {
    unsent.clear();
    sent_ = 0;
  }
  if (!reads || hung_up)
    return sent > 0;

  static std::string block(std::size_t{1} << 20U, '\0');
  const ssize_t received = ::recv(socket_, block.data(), block.size(), MSG_DONTWAIT);
  hung_up = received == 0 || (received < 0 && errno != EAGAIN);
  unparsed.append(block, 0, static_cast<std::size_t>(std::max<ssize_t>(received, 0)));
  while (parses && unparsed.size() >= 4) {
    const std::size_t size = word_at(unparsed, 0) ^ 0x8000'0000U; // Always one fragment.
    if (unparsed.size() < 4 + size)
      break;
    records.push_back(unparsed.substr(4, size));
    unparsed.erase(0, 4 + size);
  }
  return sent > 0 || received > 0;
}

void tcp_peer::close() {
  if (socket_ >= 0)
    ::close(std::exchange(socket_, -1));
}

endpoint tcp_peer::remote() const { return name_of(socket_, ::getpeername); }

void rig::launch(const std::string& listen, const std::string& to, const command& options) {
  command line{"rpcrdma", "gateway", "--listen", listen, "--to", to, "--stats"};
  line.insert(line.end(), options.begin(), options.end());
  gateway.emplace(line);
}

bool rig::step() {
  bool moved = false;
  for (tcp_peer& peer : peers)
    moved = peer.pump() || moved;
  return driver.run_once(std::chrono::microseconds(moved ? 0 : 200)) != 0 || moved;
}

void rig::until(const std::function<bool()>& condition) {
  const auto deadline = rig_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (rig_clock::now() > deadline)
      throw std::runtime_error("waited in vain. The gateway said:\n" + gateway->stop(SIGKILL).err);
    step();
  }
}

void rig::until_quiet() {
  for (auto last = rig_clock::now(); rig_clock::now() - last < std::chrono::milliseconds(100);)
    if (step())
      last = rig_clock::now();
}

std::string rig::next_record(tcp_peer& peer) {
  until([&] { return !peer.records.empty(); });
  std::string record = std::move(peer.records.front());
  peer.records.pop_front();
  return record;
}

tcp_peer& rig::dial(const url& address, bool from_reserved_port) {
  const endpoint target = address.resolve().front();
  const int socket = checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  tcp_peer& peer = peers.emplace_back(socket);
  if (from_reserved_port)
    checked(::bindresvport(socket, nullptr), "bindresvport");
  checked(::connect(socket, target.data(), target.size()), "connect");
  return peer;
}

void rig::terminate() {
  if (!std::exchange(terminated_, true))
    checked(::kill(gateway->id(), SIGTERM), "kill");
}

outcome rig::stop() {
  terminate();
  until([&] {
    for (tcp_peer& peer : peers)
      if (peer.hung_up)
        peer.close();
    siginfo_t ended{};
    ::waitid(P_PID, static_cast<id_t>(gateway->id()), &ended, WEXITED | WNOHANG | WNOWAIT);
    return ended.si_pid != 0;
  });
  return gateway->wait();
}

rdma_to_tcp::rdma_to_tcp(const command& options, const std::string& host)
    : listener_(
          checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  const endpoint any_port = url("tcp://127.0.0.1:0").resolve().front();
  checked(::bind(listener_, any_port.data(), any_port.size()), "bind");
  checked(::listen(listener_, 16), "listen");
  launch("iwarp://" + host + ":0", "tcp://" + name_of(listener_, ::getsockname).to_string(),
         options);
}

rdma_to_tcp::~rdma_to_tcp() { ::close(listener_); }

/// The port stays ours, so nobody else can come to answer on it.
void rdma_to_tcp::stop_server() {
  const endpoint address = name_of(listener_, ::getsockname);
  ::close(listener_);
  listener_ = checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  checked(::bind(listener_, address.data(), address.size()), "bind");
}

rdma_to_tcp::rdma_client& rdma_to_tcp::connect(const std::string& source) {
  rdma_client& made = clients_.emplace_back();
  made.caller.emplace(
      driver, gateway->url(),
      client_options{
          .transport = {.source = source, .binding = nfs_binding()},
          .reconnect_attempts = 0,
          .on_callback = [&made](request call) { made.callbacks.push_back(std::move(call)); },
          .on_close = [&made](const connection&, const error&) { made.closed = true; }});
  return made;
}

const result& rdma_to_tcp::rdma_client::call(const std::string& bytes,
                                             const call_options& options) {
  result& slot = results.emplace_back();
  caller->call(message_of(bytes), options, store_in(slot));
  return slot;
}

tcp_peer& rdma_to_tcp::accept() {
  int socket = -1;
  until([&] {
    socket = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    return socket >= 0;
  });
  return peers.emplace_back(socket);
}

tcp_to_rdma::tcp_to_rdma(command options, std::uint32_t credits, bool insecure) {
  if (insecure)
    options.emplace_back("--insecure");
  responder.emplace(
      driver, "iwarp://127.0.0.1:0", [this](request call) { requests.push_back(std::move(call)); },
      server_options{.transport = {.credits = credits, .binding = nfs_binding()},
                     .on_close = [this](const connection&, const error&) { ++closed; }});
  launch("tcp://127.0.0.1:0", responder->address().to_string(), options);
}

request tcp_to_rdma::next_request() {
  until([&] { return !requests.empty(); });
  request next = std::move(requests.front());
  requests.pop_front();
  return next;
}

const result& tcp_to_rdma::call_back(const connection& to, const std::string& bytes) {
  result& slot = results.emplace_back();
  to.call(message_of(bytes), {}, store_in(slot));
  return slot;
}

} // namespace rpcrdma::test
