// SPDX-License-Identifier: BSD-3-Clause
// The adapter in a process that is short of descriptors, or whose own code misbehaves.

#include "service.hpp"
#include "support/process.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <filesystem>
#include <future>
#include <limits>

namespace tirpc_test {
namespace {

bool_t xdr_throwing(XDR*, void*) { throw std::runtime_error("thrown by an XDR routine"); }

void serve_with_throwing_routines(svc_req* request, SVCXPRT* transport) {
  const xdrproc_t throwing = xdr_routine(xdr_throwing);
  if (request->rq_proc == null)
    dispatch(request, transport);
  else if (svc_getargs(transport, throwing, nullptr) == FALSE &&
           svc_freeargs(transport, throwing, nullptr) == FALSE &&
           svc_sendreply(transport, throwing, nullptr) == FALSE)
    svcerr_systemerr(transport);
}

} // namespace

// libtirpc fixes the size of its table when it is first used, so this needs a process of its own.
TEST_CASE("tirpc: a descriptor past libtirpc's table", "[.high-descriptor]") {
  constexpr int table_size = 64;
  rlimit limit{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const rlimit low{table_size, limit.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &low) == 0);
  SVCXPRT* first = rpcrdma_svc_create("iwarp://127.0.0.1:0", nullptr);
  REQUIRE(first != nullptr);

  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  for (int taken = 0; taken < table_size;)
    REQUIRE((taken = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0);
  CHECK(rpcrdma_svc_create("iwarp://127.0.0.1:0", nullptr) == nullptr);
  CHECK(rpcrdma_last_error()->code == RPCRDMA_ERR_UNSUPPORTED);
  CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("only descriptors below 64"));
  svc_destroy(first);
}

TEST_CASE("tirpc: no SVCXPRT is made that libtirpc would never poll") {
  rpcrdma::test::command words{std::filesystem::read_symlink("/proc/self/exe"),
                               "[high-descriptor]"};
#ifdef RPCRDMA_EMULATOR
  words.insert(words.begin(), RPCRDMA_EMULATOR);
#endif
  const auto child = rpcrdma::test::run(words);
  INFO(child.out << child.err);
  CHECK(child.status == 0);
  CHECK_THAT(child.out, Catch::Contains("All tests passed"));
}

TEST_CASE("tirpc: an XDR routine that throws fails its call, and no other") {
  // libtirpc keeps a program's first dispatch routine for the life of the process.
  service server("127.0.0.1", serve_with_throwing_routines, program + 100);
  const client handle = server.connect();
  const xdrproc_t throwing = xdr_routine(xdr_throwing);
  CHECK(call(handle, echo).re_status == RPC_SYSTEMERROR);
  CHECK(clnt_call(handle.get(), null, throwing, nullptr, nullptr, nullptr, patience) ==
        RPC_CANTENCODEARGS);
  CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("thrown by an XDR routine"));
  // The server has run this one, so the status must not say that it was never sent.
  CHECK(clnt_call(handle.get(), null, nullptr, nullptr, throwing, nullptr, patience) ==
        RPC_CANTDECODERES);
  CHECK(rpcrdma_last_error()->may_have_run);
  CHECK_FALSE(clnt_freeres(handle.get(), throwing, nullptr));
  CHECK(call(handle, null).re_status == RPC_SUCCESS);
}

TEST_CASE("tirpc: an authenticator that throws fails its call, and no other") {
  service server;
  const client handle = server.connect();
  AUTH* const plain = handle->cl_auth;
  AUTH::auth_ops operations = *plain->ah_ops;
  AUTH faulty = *plain;
  faulty.ah_ops = &operations;
  clnt_stat expected = RPC_CANTENCODEARGS;
  if (GENERATE(false, true)) {
    operations.ah_marshal = [](AUTH*, XDR* stream) { return xdr_throwing(stream, nullptr); };
  } else {
    operations.ah_validate = [](AUTH*, opaque_auth*) { return xdr_throwing(nullptr, nullptr); };
    expected = RPC_CANTDECODERES;
  }
  handle->cl_auth = &faulty;
  CHECK(call(handle, null).re_status == expected);
  handle->cl_auth = plain;
  CHECK(call(handle, null).re_status == RPC_SUCCESS);
}

TEST_CASE("tirpc: a log hook that throws leaves no call unanswered") {
  service server(place::thread);
  server.log_throws = true;
  const client handle = server.connect();
  CHECK(call(handle, silent).re_status == RPC_SYSTEMERROR);
  CHECK(server.logged("got no reply"));
  CHECK(call(handle, null).re_status == RPC_SUCCESS);
}

TEST_CASE("tirpc: clnt_destroy waits for another thread's call") {
  service server;
  client handle = server.connect();
  auto status = std::async(std::launch::async, [shared = handle.get()] {
    return clnt_call(shared, slow, nullptr, nullptr, nullptr, nullptr, patience);
  });
  for (int tries = 0; tries < 10'000 && server.count("calls_sent") == 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  handle.reset();
  CHECK(status.get() == RPC_SUCCESS);
}

TEST_CASE("tirpc: time-outs at their extremes") {
  service server;
  const client handle = server.connect();
  timeval longest{.tv_sec = std::numeric_limits<time_t>::max(), .tv_usec = 999'999};
  REQUIRE(call(handle, slow, nullptr, {0, 1}).re_status == RPC_TIMEDOUT);

  SECTION("the longest waits") {
    CHECK(call(handle, slow, nullptr, longest).re_status == RPC_SUCCESS);
    CHECK(clnt_control(handle.get(), CLSET_TIMEOUT, &longest));
    CHECK(call(handle, slow, nullptr, {0, 1}).re_status == RPC_SUCCESS);
  }
  SECTION("a negative one leaves the last in force, as on TCP, and zero does not become that") {
    REQUIRE(call(handle, null).re_status == RPC_SUCCESS);
    CHECK(call(handle, null, nullptr, {}).re_status == RPC_CANTSEND);
    timeval negative{.tv_sec = -1, .tv_usec = 0};
    CHECK(call(handle, null, nullptr, negative).re_status == RPC_SUCCESS);
    CHECK_FALSE(clnt_control(handle.get(), CLSET_TIMEOUT, &negative));
    CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("CLSET_TIMEOUT"));
  }
}

TEST_CASE("tirpc: max_reply at its extremes") {
  service server;
  server.options.max_reply = GENERATE(std::size_t{1}, std::numeric_limits<std::size_t>::max());
  const client handle = server.connect();
  std::string text(server.options.max_reply == 1 ? 8 : 100'000, 'x');
  CHECK(call(handle, echo, &text).re_status == RPC_SUCCESS);
}

TEST_CASE("tirpc: options that lack their last field get its default") {
  // As tests/c/c99.c explains, a struct that can grow must not end in padding.
  constexpr std::size_t shorter = offsetof(rpcrdma_tirpc_options, max_reply);
  static_assert(offsetof(rpcrdma_tirpc_options, connections) + sizeof(std::size_t) ==
                sizeof(rpcrdma_tirpc_options));

  service server;
  server.options.max_reply = 1;
  std::string text(100'000, 'x');
  CHECK(call(server.connect(), echo, &text).re_status == RPC_CANTRECV);
  server.options.size = shorter;
  CHECK(call(server.connect(), echo, &text).re_status == RPC_SUCCESS);
}

TEST_CASE("tirpc: a call that timed out can be sent again with its XID") {
  service server;
  server.options.max_reply = GENERATE(100U, 100'000U); // Inline, and with a Reply chunk.
  const client handle = server.connect();
  // With its first credit alone, the client would get round the old call by connecting again.
  REQUIRE(call(handle, null).re_status == RPC_SUCCESS);
  std::uint32_t xid = 0;
  REQUIRE(call(handle, slow, nullptr, {0, 20'000}).re_status == RPC_TIMEDOUT);
  REQUIRE(clnt_control(handle.get(), CLGET_XID, &xid));
  REQUIRE(clnt_control(handle.get(), CLSET_XID, &xid));
  CHECK(call(handle, slow).re_status == RPC_SUCCESS);
  CHECK(call(handle, null).re_status == RPC_SUCCESS);
}

} // namespace tirpc_test
