// SPDX-License-Identifier: BSD-3-Clause

// The binding at work: plain XDR from a client to a server and back, on the simulated network.

#include "inventor.hpp"
#include "simulator/network.hpp"
#include "support/catch.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <array>
#include <optional>

namespace nfs_test {
namespace {

using namespace rpcrdma;

/// How one call and its reply travelled, by the server's counters.
struct route {
  std::uint64_t read_chunks = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t write_chunks = 0;
  std::uint64_t write_bytes = 0;
  std::uint64_t long_calls = 0;
  std::uint64_t long_replies = 0;
  bool operator==(const route&) const = default;
};

std::ostream& operator<<(std::ostream& out, const route& taken) {
  return out << taken.read_chunks << " Read chunks of " << taken.read_bytes << " bytes, "
             << taken.write_chunks << " Write chunks of " << taken.write_bytes << " bytes, "
             << taken.long_calls << " Long Calls, " << taken.long_replies << " Long Replies";
}

struct setup {
  bool any_layout = true;
  std::size_t inline_size = 4096;
  std::size_t server_payload = std::size_t{1} << 20U;
  nfs_options nfs{};
  const char* address = "rdma://127.0.0.1";
};

/// A client and a server with the binding. The server answers with the sample's results.
class nfs_pair {
public:
  explicit nfs_pair(const setup& how = {}) {
    network_.attach(client_engine_);
    network_.attach(server_engine_);
    const connection_options transport{.inline_size = how.inline_size,
                                       .binding = nfs_binding(how.nfs)};
    server_options serving{.transport = transport};
    serving.transport.max_payload = how.server_payload;
    server_.emplace(
        server_engine_, url(how.address), [this](request call) { serve(std::move(call)); },
        serving);
    client_.emplace(client_engine_, url(how.address),
                    client_options{.transport = transport, .any_layout = how.any_layout});
  }

  [[nodiscard]] message start(const sample& made, wire::auth credential = {}) {
    message call = client_->start_call(nfs_program, made.version, made.procedure, credential);
    call.append(made.arguments.xdr);
    return call;
  }

  /// If the call succeeds, this checks that both ends saw the other's very bytes.
  error attempt(const sample& made, const message& call, const call_options& options = {}) {
    results_ = &made.results.xdr;
    received_.clear();
    std::optional<error> outcome;
    bytes answer;
    client_->call(call, options, [&](const error& failure, const reply& got) {
      outcome = failure;
      if (!failure)
        answer = flatten(got.body(), reply_header_size);
    });
    REQUIRE(network_.run_until([&] { return outcome.has_value(); }));
    network_.run();
    REQUIRE(network_.violations() == std::vector<std::string>());
    REQUIRE(network_.refusals() == std::vector<std::string>());
    if (!*outcome)
      REQUIRE((received_ == flatten(call) && answer == made.results.xdr));
    return *outcome;
  }

  route exchange(const sample& made, wire::auth credential = {}, const call_options& options = {}) {
    const route before = so_far();
    REQUIRE(attempt(made, start(made, credential), options).detail() == "");
    const route after = so_far();
    return {after.read_chunks - before.read_chunks,   after.read_bytes - before.read_bytes,
            after.write_chunks - before.write_chunks, after.write_bytes - before.write_bytes,
            after.long_calls - before.long_calls,     after.long_replies - before.long_replies};
  }

  /// The room in each Write chunk of the last call.
  [[nodiscard]] const std::vector<std::size_t>& offered() const { return offered_; }
  [[nodiscard]] std::uint64_t calls_run() const { return server_context_.count("calls_received"); }
  [[nodiscard]] std::uint64_t client_count(const char* name) const {
    return client_context_.count(name);
  }
  [[nodiscard]] connection_info link() const { return client_->connection().info(); }

private:
  void serve(request call) {
    received_ = flatten(call.body());
    offered_.clear();
    for (std::size_t index = 0; index < call.write_chunk_count(); ++index)
      offered_.push_back(call.write_chunk_room(index));
    message answer = call.start_reply();
    answer.append(*results_);
    call.reply(std::move(answer));
  }

  [[nodiscard]] route so_far() const {
    const context& counted = server_context_;
    return {counted.count("read_chunks"),  counted.count("read_chunk_bytes"),
            counted.count("write_chunks"), counted.count("write_chunk_bytes"),
            counted.count("long_calls"),   counted.count("long_replies")};
  }

  const bytes* results_ = nullptr;
  bytes received_;
  std::vector<std::size_t> offered_;
  sim::network network_;
  context client_context_;
  context server_context_;
  engine client_engine_{client_context_};
  engine server_engine_{server_context_};
  std::optional<server> server_;
  std::optional<client> client_;
};

using rooms = std::vector<std::size_t>;

TEST_CASE("two READs take two Write chunks", "[8267-07][8267-08]") {
  nfs_pair ends;
  CHECK(ends.exchange(compound({putfh(), read(9000, 8191), putfh(), read(70000, 70000),
                                getattr()})) == route{.write_chunks = 2, .write_bytes = 78191});
  CHECK(ends.offered() == rooms{9000, 70000});
}

TEST_CASE("two WRITEs take two Read chunks") {
  CHECK(nfs_pair().exchange(compound({putfh(), write(8191), putfh(), write(70001), getattr()})) ==
        route{.read_chunks = 2, .read_bytes = 78192});
}

TEST_CASE("a READ whose chunk is empty comes inline, and the next has the next chunk",
          "[8267-08]") {
  nfs_pair ends;
  CHECK(ends.exchange(compound({putfh(), read(0, 0), read(9000, 9000)})) ==
        route{.write_chunks = 1, .write_bytes = 9000});
  CHECK(ends.offered() == rooms{0, 9000});

  bytes memory(9000);
  const std::array results{buffer(), buffer::lend(memory)};
  CHECK(ends.exchange(compound({putfh(), read(101, 101), read(9000, 9000)}), {},
                      {.max_reply = 512, .results = results}) ==
        route{.write_chunks = 1, .write_bytes = 9000});
  CHECK(ends.offered() == rooms{0, 9000});
  CHECK(memory == pattern(9000));
}

TEST_CASE("a READ with no chunk left comes inline", "[8267-08]") {
  nfs_pair ends;
  // Our client offers a chunk for every READ or for none, so it is not told of the second.
  sample made = compound({putfh(), read(9000, 9000), read(101, 101)});
  made.arguments = compound({putfh(), read(9000, 9000)}).arguments;
  CHECK(ends.exchange(made) == route{.write_chunks = 1, .write_bytes = 9000});
  CHECK(ends.offered() == rooms{9000});
}

TEST_CASE("a READ that fails or returns nothing still uses up its chunk", "[8267-07]") {
  const sample first = GENERATE(failed_read(20000), read(20000, 0));
  bytes unused(20000);
  bytes used(9001);
  const std::array results{buffer::lend(unused), buffer::lend(used)};
  const sample made = compound({putfh(), first, read(9001, 9001)});
  nfs_pair ends;
  CHECK(ends.exchange(made).write_bytes == 9001);
  CHECK(ends.exchange(made, {}, {.results = results}).write_bytes == 9001);
  CHECK(unused == bytes(20000));
  CHECK(used == pattern(9001));
}

TEST_CASE("a COMPOUND that ends before its READ leaves the chunk unused") {
  sample made = compound({putfh(), read(9000, 9000)});
  made.results = stream().words({70, 0, 1, 22, 70}); // NFS4ERR_STALE
  CHECK(nfs_pair().exchange(made) == route{});
}

TEST_CASE("{PUTFH, WRITE, GETATTR} arrives whole at every length") {
  nfs_pair ends({.any_layout = false});
  const std::size_t overhead =
      wire::min_header_size + ends.start(compound({putfh(), write(0), getattr()})).size();
  for (std::size_t length = 0; length < 4096 + 64; ++length) {
    CAPTURE(length);
    const bool fits = overhead + wire::padded(length) <= 4096;
    REQUIRE(ends.exchange(compound({putfh(), write(length), getattr()})) ==
            (fits ? route{} : route{.read_chunks = 1, .read_bytes = length}));
  }
}

TEST_CASE("a large READ keeps its Write chunk, and READLINK does without") {
  nfs_pair ends({.any_layout = false});
  CHECK(ends.exchange(compound({sequence(), putfh(), read(1 << 20, 1 << 20), getattr()})) ==
        route{.write_chunks = 1, .write_bytes = 1 << 20});
  CHECK(ends.exchange(compound({sequence(), putfh(), readlink(4095)})) == route{.long_replies = 1});
}

TEST_CASE("what follows an unknown operation arrives whole") {
  nfs_pair ends({.any_layout = GENERATE(false, true)});
  CHECK(ends.exchange(compound({putfh(), unknown_operation(10), write(9001), read(9002, 9002)})) ==
        route{.long_calls = 1, .long_replies = 1});
  CHECK(ends.exchange(compound({putfh(), write(9001), unknown_operation(10), getattr()}))
            .read_bytes == 9001);
  ends.exchange(compound({putfh(), read(9002, 9002), unknown_operation(20001), read(9003, 9003)}));

  // A peer that knows the operation may place what follows it.
  const sample made = compound({putfh(), unknown_operation(10), write(9000)});
  message call = ends.start(made);
  call.mark(call.size() - 9000, 9000);
  CHECK_FALSE(ends.attempt(made, call));
}

TEST_CASE("a call with an ineligible item in a chunk is refused, and not run") {
  nfs_pair ends;
  const auto [made, from_end, length] = GENERATE(table<sample, std::size_t, std::size_t>({
      {compound({putfh(), setxattr(9000)}), 9000, 9000},
      {compound({putfh(), write(9000)}), 8996, 8996},            // The end of an item.
      {compound({putfh(), write(9000)}), 9000, 8000},            // Its start.
      {compound({putfh(), write(9000), getattr()}), 9016, 9016}, // It, and what follows.
  }));
  message call = ends.start(made);
  call.mark(call.size() - from_end, length);
  CHECK(ends.attempt(made, call) == errc::peer_chunk);
  CHECK(ends.calls_run() == 0);

  ends.exchange(made);
  CHECK(ends.client_count("connections_opened") == 1);
}

TEST_CASE("krb5 is placed, and krb5i and krb5p are not") {
  const gss_service service =
      GENERATE(gss_service::none, gss_service::integrity, gss_service::privacy);
  const bytes credential = gss_credential(service);
  const sample made = compound({sequence(), putfh(), write(1 << 20), read(1 << 20, 1 << 20)});
  const route placed{1, 1 << 20, 1, 1 << 20};
  CHECK(nfs_pair().exchange(gss_wrap(made, service), {wire::auth_flavor::gss, credential}) ==
        (service == gss_service::none ? placed : route{.long_calls = 1, .long_replies = 1}));
}

TEST_CASE("any call and reply arrive whole") {
  nfs_pair ends({.any_layout = GENERATE(false, true), .inline_size = 1024});
  inventor source(5);
  for (std::uint32_t round = 0; round < 400; ++round) {
    CAPTURE(round);
    ends.exchange(source.any_compound());
    ends.exchange(round % 2 == 0 ? source.any(2, (round / 2) % 18)
                                 : source.any(3, (round / 2) % 22));
  }
  for (const char* const way : {"read_chunks", "write_chunks", "long_calls", "long_replies"})
    CHECK(ends.client_count(way) > 0);
}

TEST_CASE("a damaged call or reply arrives as it is, or fails alone") {
  nfs_pair ends;
  const sample whole = compound({putfh(), write(6000), read(6000, 6000), getattr()});
  for (const std::size_t lost : {4U, 16U, 200U, 6000U}) {
    CAPTURE(lost);
    sample made = whole;
    made.results.xdr.resize(made.results.xdr.size() - lost);
    ends.attempt(made, ends.start(made));
    made.arguments.xdr.resize(made.arguments.xdr.size() - lost);
    made.results = stream().words({10036, 0, 0}); // NFS4ERR_BADXDR
    ends.exchange(made);
  }
  ends.exchange(whole);
  CHECK(ends.client_count("connections_opened") == 1);
}

TEST_CASE("a result that is too long for its chunk is not written", "[8267-01][8267-16]") {
  nfs_pair ends;
  bytes memory(9000);
  const std::array results{buffer::lend(memory)};
  const sample made = compound({sequence(), putfh(), read(9000, 9001)});
  // More often than there are credits, since each RDMA_ERROR has to return one.
  for (std::uint32_t count = 0; count <= connection_options().credits; ++count)
    REQUIRE(ends.attempt(made, ends.start(made), {.results = results}) == errc::peer_chunk);
  CHECK(memory == bytes(9000));

  // The caller has been told, so it can use the session's slot again on the same connection.
  ends.exchange(compound({sequence(), putfh(), read(9000, 9000)}));
  CHECK(ends.client_count("connections_opened") == 1);
}

TEST_CASE("a reply over the cap fails once, and only the caller asks for more", "[8267-02]") {
  nfs_pair ends({.nfs = {.unbounded_reply = 8192}});
  const sample made = compound({putfh(), getacl(20000)});
  const error failure = ends.attempt(made, ends.start(made), {.repeatable = true});
  CHECK(failure == errc::peer_chunk);
  CHECK(failure.may_have_run());
  CHECK(ends.calls_run() == 1);
  CHECK(ends.exchange(made, {}, {.max_reply = 32768}) == route{.long_replies = 1});
}

TEST_CASE("the port is 20049 unless another is given", "[8267-05][8267-06]") {
  const auto [address, port] = GENERATE(
      table<const char*, int>({{"rdma://127.0.0.1", 20049}, {"rdma://127.0.0.1:2050", 2050}}));
  nfs_pair ends({.address = address});
  ends.exchange(compound({putfh()}));
  CHECK(ends.link().peer.port() == port);
  CHECK(ends.calls_run() == 1);
  CHECK(ends.client_count("connections_opened") == 1);
}

TEST_CASE("by default a call has at most one Read chunk and one Write chunk", "[8267-10]") {
  nfs_pair ends({.any_layout = client_options().any_layout});
  const route taken =
      ends.exchange(compound({write(9000), write(9001), read(9002, 9002), read(9003, 9003)}));
  CHECK(taken.read_chunks <= 1);
  CHECK(ends.offered().size() <= 1);
}

TEST_CASE("a server takes a Long Call, a Read chunk and a Write chunk together", "[8267-11]") {
  CHECK(nfs_pair().exchange(compound({putfh(), setxattr(9000), write(20001), read(9002, 9002)})) ==
        route{1, 20001, 1, 9002, 1, 0});
}

TEST_CASE("chunks past the server's limit fail the call at once", "[8166-48][8267-13]") {
  nfs_pair ends({.server_payload = 65536});
  const sample made = compound({putfh(), write(100000), write(100000)});
  CHECK(ends.attempt(made, ends.start(made), {.repeatable = true}) == errc::peer_chunk);
  CHECK(ends.calls_run() == 0);
  CHECK(ends.client_count("calls_sent") == 1);
}

} // namespace
} // namespace nfs_test
