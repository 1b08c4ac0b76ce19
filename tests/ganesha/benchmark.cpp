// SPDX-License-Identifier: BSD-3-Clause
// A benchmark, which no test run includes: `test_ganesha '[benchmark]'`. One Ganesha is called in
// turn on its own TCP port, through the module, and through a gateway in front of that port.

#include "harness.hpp"
#include "posix/descriptor.hpp"
#include "wire/record_marking.hpp"

#include <netinet/tcp.h>
#include <poll.h>

namespace nfs3::test {
namespace {

using rpcrdma::wire::record_parser;
using steady = std::chrono::steady_clock;
constexpr auto round_length = std::chrono::seconds(1);
constexpr std::uint32_t mebibyte = 1U << 20U;

struct workload {
  const char* name;
  rpcrdma::message head; ///< The call, up to any data.
  std::size_t data;
  std::size_t least_reply;
  unsigned depth;
};

rpcrdma::message with_xid(const rpcrdma::message& call, std::uint32_t xid) {
  rpcrdma::message copy;
  copy.append_u32(xid);
  copy.append(call, 4, call.size() - 4);
  return copy;
}

/// Ganesha would answer a WRITE with an XID that it has seen from its cache.
std::uint32_t next_xid() {
  static std::uint32_t last = 0;
  return ++last;
}

/// Returns the calls a second. As on TCP, every call has the same memory for its data.
double run_by_rdma(const std::string& url, const workload& load) {
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  rpcrdma::client_options options;
  options.transport.binding = rpcrdma::nfs_binding();
  const rpcrdma::buffer data = context.allocate(mebibyte);
  std::ranges::fill(data.bytes(), std::byte{1});
  unsigned done = 0;
  unsigned open = 0;
  const steady::time_point start = steady::now();
  std::function<void()> send;
  rpcrdma::client client(engine, url, options);
  send = [&] {
    rpcrdma::message call = with_xid(load.head, next_xid());
    if (load.data != 0)
      call.append(data);
    ++open;
    client.call(std::move(call), {.results = {&data, load.least_reply >= mebibyte ? 1U : 0U}},
                [&](const rpcrdma::error& failure, const rpcrdma::reply& answer) {
                  if (failure || answer.body().size() < load.least_reply)
                    throw std::runtime_error("a call failed: " + failure.detail());
                  --open;
                  ++done;
                  if (steady::now() < start + round_length)
                    send();
                });
  };
  for (unsigned each = 0; each < load.depth; ++each)
    send();
  while (open != 0)
    engine.run_once();
  return done / std::chrono::duration<double>(steady::now() - start).count();
}

/// Returns how many replies end in these bytes. Their content is passed over.
unsigned count_replies(record_parser& parser, std::span<const std::byte> bytes,
                       const workload& load) {
  for (unsigned count = 0;;) {
    const record_parser::event next = parser.consume(bytes);
    if (next == record_parser::event::need_bytes)
      return count;
    if (next == record_parser::event::head)
      parser.accept({});
    else if (next == record_parser::event::record && parser.size() >= load.least_reply)
      ++count;
    else
      throw std::runtime_error("a call failed on TCP");
  }
}

/// A client that does the least that TCP needs: it writes as many calls at once as it may, and
/// reads replies into one buffer.
double run_by_tcp(const workload& load) {
  const rpcrdma::endpoint server = rpcrdma::url("tcp://127.0.0.1").resolve().front();
  const rpcrdma::posix::descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  REQUIRE(::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
  REQUIRE(::connect(socket.get(), server.data(), server.size()) == 0);
  const std::size_t record = 4 + load.head.size() + load.data;
  std::vector<std::byte> output(load.data != 0 ? record : record * load.depth, std::byte{1});
  std::vector<std::byte> input(std::size_t{2} * mebibyte);
  std::span<const std::byte> unsent;
  record_parser parser(input.size());
  unsigned done = 0;
  unsigned sent = 0;

  const steady::time_point start = steady::now();
  for (bool goes_on = true; goes_on || done < sent;
       goes_on = steady::now() < start + round_length) {
    std::size_t filled = 0;
    for (; unsent.empty() && goes_on && sent - done < load.depth && filled < output.size();
         ++sent, filled += record) {
      rpcrdma::wire::store32(&output[filled], 0x8000'0000 | static_cast<std::uint32_t>(record - 4));
      load.head.copy_to(0, std::span(output).subspan(filled + 4, load.head.size()));
      rpcrdma::wire::store32(&output[filled + 4], next_xid());
    }
    if (filled != 0)
      unsent = std::span(output).first(filled);
    if (!unsent.empty())
      unsent = unsent.subspan(static_cast<std::size_t>(
          std::max<ssize_t>(0, ::send(socket.get(), unsent.data(), unsent.size(), MSG_DONTWAIT))));
    const bool can_send = !unsent.empty() || (goes_on && sent - done < load.depth);
    pollfd ready{socket.get(), static_cast<short>(POLLIN | (can_send ? POLLOUT : 0)), 0};
    if (::poll(&ready, 1, 10'000) != 1)
      throw std::runtime_error("Ganesha does not answer on TCP");
    if ((ready.revents & POLLIN) == 0)
      continue;

    const ssize_t count = ::recv(socket.get(), input.data(), input.size(), 0);
    if (count <= 0)
      throw std::runtime_error("Ganesha closed the TCP connection");
    done += count_replies(parser, std::span(input).first(static_cast<std::size_t>(count)), load);
  }
  return done / std::chrono::duration<double>(steady::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

} // namespace

TEST_CASE("the module against Ganesha's own TCP, and against the gateway", "[.benchmark]") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  const server_process gateway(
      {"rpcrdma", "gateway", "--listen", "iwarp://127.0.0.1:0", "--to", "tcp://127.0.0.1"});
  write_file(ganesha::path("file"), noise(mebibyte));
  nfs_client client(ganesha_url, ganesha::root());
  const file_handle file = client.find("file");
  const auto call = [&](std::uint32_t procedure, std::initializer_list<std::uint32_t> words) {
    rpcrdma::message head = client.start_call(procedure);
    if (procedure != NFSPROC3_NULL)
      encode(head, xdr_nfs_fh3, fh(file));
    for (const std::uint32_t word : words)
      head.append_u32(word);
    return head;
  };

  fmt::print("{:<22}{:>10}{:>10}{:>10}  calls a second, median of 7 rounds\n", "", "TCP", "module",
             "gateway");
  for (const workload& load : {
           workload{"NULL", call(NFSPROC3_NULL, {}), 0, 24, 64},
           workload{"GETATTR", call(NFSPROC3_GETATTR, {}), 0, 112, 64},
           workload{"READ 1 MiB", call(NFSPROC3_READ, {0, 0, mebibyte}), 0, mebibyte, 8},
           workload{"WRITE 1 MiB", call(NFSPROC3_WRITE, {0, 0, mebibyte, UNSTABLE, mebibyte}),
                    mebibyte, 52, 8},
       }) {
    std::array<std::vector<double>, 3> rates;
    for (int round = 0; round < 7; ++round) {
      rates[0].push_back(run_by_tcp(load));
      rates[1].push_back(run_by_rdma(ganesha_url, load));
      rates[2].push_back(run_by_rdma(gateway.url(), load));
    }
    fmt::print(
        "{:<12} depth {:<3}{:>10.0f}{:>10.0f}{:>10.0f}  module/TCP {:.2f}, module/gateway {:.2f}\n",
        load.name, load.depth, median(rates[0]), median(rates[1]), median(rates[2]),
        median(rates[1]) / median(rates[0]), median(rates[1]) / median(rates[2]));
  }
  server.stop();
}

} // namespace nfs3::test
