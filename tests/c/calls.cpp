// SPDX-License-Identifier: BSD-3-Clause
#include "fixture.hpp"

#include <netinet/in.h>
#include <poll.h>

#include <map>
#include <thread>

namespace c_test {
namespace {

std::string argument_of(const rpcrdma_request* call) {
  rpcrdma_call_header header{};
  std::size_t offset = 0;
  const rpcrdma_message* body = nullptr;
  REQUIRE_OK(rpcrdma_request_get_header(call, &header, &offset));
  REQUIRE_OK(rpcrdma_request_body(call, &body));
  return opaque_at(body, offset);
}

std::string result_of(const rpcrdma_reply* answer) {
  const rpcrdma_message* body = nullptr;
  REQUIRE_OK(rpcrdma_reply_body(answer, &body));
  return opaque_at(body, 24);
}

} // namespace

TEST_CASE("C: lent, registered and pooled buffers go by chunks, with a reply from another thread") {
  std::string sent = noise(300'001);
  std::string landed(sent.size(), 0);
  int releases = 0;
  pair both;
  buffer source;
  buffer target;
  REQUIRE_OK(rpcrdma_buffer_lend(sent.data(), sent.size(), source.out()));
  REQUIRE_OK(rpcrdma_buffer_register(both.context, landed.data(), landed.size(), count_call,
                                     &releases, target.out()));
  const message call = both.start_call();
  REQUIRE_OK(rpcrdma_message_append_placeable(call, source, 0, sent.size()));
  auto options = sized<rpcrdma_call_options>();
  options.results = target.out();
  options.result_count = 1;
  both.send(call, &options);
  target.reset();

  const request received = both.next_request();
  CHECK((argument_of(received) == sent));
  std::size_t room = 0;
  std::size_t chunks = 0;
  REQUIRE_OK(rpcrdma_request_reply_room(received, &room, &chunks));
  CHECK(room < 2048);
  CHECK(chunks == 1);
  REQUIRE_OK(rpcrdma_request_write_chunk_room(received, 0, &room));
  CHECK(room >= sent.size());

  const std::string returned = noise(200'003);
  buffer pooled;
  void* bytes = nullptr;
  REQUIRE_OK(rpcrdma_request_reply_buffer(received, returned.size(), pooled.out()));
  REQUIRE_OK(rpcrdma_buffer_data(pooled, &bytes, nullptr));
  returned.copy(static_cast<char*>(bytes), returned.size());
  const message answer = start_reply(received);
  REQUIRE_OK(rpcrdma_message_append_placeable(answer, pooled, 0, returned.size()));
  int status = -1;
  int gone = 0;
  const auto on_done = [](void* user, const rpcrdma_error* error) {
    *static_cast<int*>(user) = error == nullptr ? 1 : -1;
  };
  std::thread([&] { status = rpcrdma_request_reply(received, answer, on_done, &gone); }).join();
  CHECK(status == 0);

  REQUIRE(both.wait() == 0);
  both.run_until([&] { return gone != 0; });
  CHECK(gone == 1);
  CHECK(rpcrdma_reply_splice(both.result.answer, 32, 5) == RPCRDMA_ERR_BAD_REPLY);
  REQUIRE_OK(rpcrdma_reply_splice(both.result.answer, 28, returned.size()));
  CHECK((result_of(both.result.answer) == returned));
  CHECK(landed.starts_with(returned));
  CHECK(both.count("read_chunks") > 0);
  CHECK(both.count("write_chunks") > 0);
  CHECK(releases == 0);
  both.result.answer.reset();
  both.run_until([&] { return releases == 1; });
}

TEST_CASE("C: a binding in C places plain XDR") {
  int releases = 0;
  auto hooks = sized<rpcrdma_binding_options>();
  hooks.walk_call = [](void*, const rpcrdma_call_header*, rpcrdma_walk* walk) -> std::size_t {
    std::uint32_t length = 0;
    if (rpcrdma_walk_u32(walk, &length) == 0 && rpcrdma_walk_item(walk, length) == 0)
      rpcrdma_walk_expect_result(walk, length);
    return 28;
  };
  hooks.walk_reply = [](void*, const rpcrdma_call_header*, rpcrdma_walk* walk) {
    std::uint32_t length = 0;
    if (rpcrdma_walk_u32(walk, &length) == 0)
      rpcrdma_walk_item(walk, length);
  };
  hooks.on_release = count_call;
  hooks.user = &releases;
  {
    binding placement;
    REQUIRE_OK(rpcrdma_binding_create(&hooks, placement.out()));
    pair both(placement);
    placement.reset();

    const std::string sent = noise(70'001);
    const message call = both.start_call();
    append_opaque(call, sent);
    both.send(call);
    const request received = both.next_request();
    const message answer = start_reply(received);
    append_opaque(answer, argument_of(received));
    REQUIRE_OK(rpcrdma_request_reply(received, answer, nullptr, nullptr));
    REQUIRE(both.wait() == 0);
    CHECK((result_of(both.result.answer) == sent));
    CHECK(both.count("read_chunks") > 0);
    CHECK(both.count("write_chunks") > 0);
    CHECK(both.count("long_calls") + both.count("long_replies") == 0);
    CHECK(releases == 0);
  }
  CHECK(releases == 1);
}

TEST_CASE("C: the NFS binding offers a Write chunk for an NFSv3 READ") {
  binding nfs;
  REQUIRE_OK(rpcrdma_binding_create_nfs(0, nfs.out()));
  pair both(nfs);
  message call;
  REQUIRE_OK(rpcrdma_client_start_call(both.client, 100003, 3, 6, nullptr, call.out()));
  for (const std::uint32_t word : {4U, 0xf00dU, 0U, 0U, 65536U}) // Handle, offset and count.
    REQUIRE_OK(rpcrdma_message_append_u32(call, word));
  both.send(call);
  std::size_t room = 0;
  REQUIRE_OK(rpcrdma_request_write_chunk_room(both.next_request(), 0, &room));
  CHECK(room == 65536);
}

TEST_CASE("C: credentials and every reply status cross unchanged") {
  pair both;
  for (int status = RPCRDMA_REPLY_AUTH_ERROR; status <= RPCRDMA_REPLY_SYSTEM_ERR; ++status) {
    const rpcrdma_auth credential{1, 8, "12345678"};
    message call;
    REQUIRE_OK(rpcrdma_client_start_call(both.client, program, 7, 9, &credential, call.out()));
    both.send(call);

    const request received = both.next_request();
    rpcrdma_call_header header{};
    std::size_t arguments = 0;
    REQUIRE_OK(rpcrdma_request_get_header(received, &header, &arguments));
    CHECK(std::tuple(header.program, header.version, header.procedure, arguments) ==
          std::tuple(program, 7U, 9U, 48U));
    CHECK(std::string(static_cast<const char*>(header.credential.body), header.credential.length) ==
          "12345678");
    REQUIRE_OK(rpcrdma_request_reply(received, start_reply(received, status), nullptr, nullptr));

    REQUIRE(both.wait() == 0);
    rpcrdma_reply_header seen{};
    REQUIRE_OK(rpcrdma_reply_get_header(both.result.answer, &seen, nullptr));
    CHECK(seen.xid == header.xid);
    CHECK(seen.status == status);
    const bool mismatch =
        status == RPCRDMA_REPLY_PROG_MISMATCH || status == RPCRDMA_REPLY_RPC_MISMATCH;
    CHECK(seen.high == (mismatch ? 5U : 0U));
    CHECK(seen.auth_status == (status == RPCRDMA_REPLY_AUTH_ERROR ? 1U : 0U));
  }
}

TEST_CASE("C: a server calls its client back") {
  pair both;
  both.send(both.start_call());
  const request forward = both.next_request();
  const rpcrdma_connection* link = nullptr;
  REQUIRE_OK(rpcrdma_request_connection(forward, &link));

  const rpcrdma_call_header header{77, 0x40000000, 1, 1, {}, {}};
  message call;
  REQUIRE_OK(rpcrdma_message_create_call(&header, call.out()));
  append_opaque(call, "recall");
  completion back;
  REQUIRE_OK(rpcrdma_connection_call(link, call, nullptr, completion::record, &back, nullptr));

  const request callback = both.next_request();
  CHECK(argument_of(callback) == "recall");
  const message answer = start_reply(callback);
  append_opaque(answer, "returned");
  REQUIRE_OK(rpcrdma_request_reply(callback, answer, nullptr, nullptr));
  both.run_until([&] { return back.times == 1; });
  CHECK(result_of(back.answer) == "returned");

  connection dialled;
  REQUIRE_OK(rpcrdma_client_connection(both.client, dialled.out()));
  CHECK(rpcrdma_connection_call(dialled, both.start_call(), nullptr, completion::record, &back,
                                nullptr) == RPCRDMA_ERR_NO_BACKCHANNEL);
}

TEST_CASE("C: a call completes once, however it ends") {
  pair both;
  auto options = sized<rpcrdma_call_options>();
  SECTION("by its deadline") {
    options.timeout_ms = 20;
    both.send(both.start_call(), &options);
    CHECK(both.wait() == RPCRDMA_ERR_TIMED_OUT);
  }
  SECTION("cancelled") {
    options.timeout_ms = -1;
    const std::uint64_t id = both.send(both.start_call(), &options);
    REQUIRE_OK(rpcrdma_request_discard(both.next_request()));
    REQUIRE_OK(rpcrdma_client_cancel(both.client, id));
    CHECK(both.wait() == RPCRDMA_ERR_CANCELLED);
    CHECK(both.closes == 0);
  }
  SECTION("dropped by the server") {
    both.send(both.start_call());
    both.next_request();
    CHECK(both.wait() == RPCRDMA_ERR_CONNECTION_LOST);
    CHECK(both.result.may_have_run);
  }
  SECTION("refused by the accept hook") {
    both.accepts = false;
    both.send(both.start_call());
    CHECK(both.wait() == RPCRDMA_ERR_REFUSED);
    CHECK(!both.result.may_have_run);
  }
  both.client.reset();
  CHECK(both.result.times == 1);
  CHECK(static_cast<rpcrdma_reply*>(both.result.answer) == nullptr);
}

TEST_CASE("C: a connection shows what was settled, and keeps the user's data") {
  int releases = 0;
  {
    pair both;
    both.run_until([&] { return both.accepted != nullptr; });
    auto info = sized<rpcrdma_connection_info>();
    REQUIRE_OK(rpcrdma_connection_get_info(both.accepted, &info));
    CHECK(info.is_open == 1);
    CHECK(std::string(info.device) == "iwarp");
    CHECK(info.send_threshold == 2048);
    CHECK(reinterpret_cast<const sockaddr_in*>(info.peer)->sin_addr.s_addr ==
          htonl(INADDR_LOOPBACK));

    void* data = nullptr;
    REQUIRE_OK(rpcrdma_connection_set_data(both.accepted, &releases, count_call));
    REQUIRE_OK(rpcrdma_connection_get_data(both.accepted, &data));
    CHECK(data == &releases);
    CHECK(releases == 0);

    std::map<std::string, std::uint64_t> counters;
    const auto keep = [](void* user, const rpcrdma_counter* each) {
      (*static_cast<decltype(counters)*>(user))[each->name] = each->value;
    };
    REQUIRE_OK(rpcrdma_context_counters(both.context, keep, &counters));
    CHECK(counters.at("connections_opened") > 0);
  }
  CHECK(releases == 1);
}

TEST_CASE("C: a posted task wakes the descriptor, and can stop the engine") {
  pair both;
  both.client.reset();
  both.server.reset();
  pollfd watched{-1, POLLIN, 0};
  REQUIRE_OK(rpcrdma_engine_descriptor(both.engine, &watched.fd));
  both.run_until([&] { return poll(&watched, 1, 0) == 0; });

  const auto stop = [](void* user) { rpcrdma_engine_stop(static_cast<rpcrdma_engine*>(user)); };
  std::thread([&] {
    rpcrdma_engine_post(both.engine, stop, static_cast<rpcrdma_engine*>(both.engine));
  }).join();
  REQUIRE(poll(&watched, 1, 10'000) == 1);
  REQUIRE_OK(rpcrdma_engine_run(both.engine));
}

TEST_CASE("C: messages share, clone and show their bytes") {
  std::string bytes = "abcdefgh";
  buffer lent;
  message first;
  message second;
  REQUIRE_OK(rpcrdma_buffer_lend(bytes.data(), bytes.size(), lent.out()));
  REQUIRE_OK(rpcrdma_message_create(first.out()));
  REQUIRE_OK(rpcrdma_message_append_u32(first, 0x30313233));
  REQUIRE_OK(rpcrdma_message_append_buffer(first, lent, 4, 4));
  REQUIRE_OK(rpcrdma_message_mark(first, 4, 4));
  REQUIRE_OK(rpcrdma_message_clone(first, second.out()));
  REQUIRE_OK(rpcrdma_message_append_range(second, first, 2, 4));
  first.reset();

  std::string all(12, 0);
  REQUIRE_OK(rpcrdma_message_read(second, 0, all.data(), all.size()));
  CHECK(all == "0123efgh23ef");
  const void* where = nullptr;
  std::size_t length = 0;
  REQUIRE_OK(rpcrdma_message_peek(second, 5, &where, &length));
  CHECK(where == &bytes[5]);
  CHECK(length == 3);
  REQUIRE_OK(rpcrdma_message_peek(second, 12, &where, &length));
  CHECK(length == 0);

  CHECK(rpcrdma_message_peek(second, 13, &where, &length) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_message_read(second, SIZE_MAX, all.data(), 2) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_message_append_buffer(second, lent, 4, SIZE_MAX) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_message_append_range(second, second, 0, 4) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_message_mark(second, 4, 4) == RPCRDMA_ERR_BAD_MESSAGE);
}

} // namespace c_test
