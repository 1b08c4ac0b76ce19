// SPDX-License-Identifier: BSD-3-Clause

// What our server does with headers, good and bad.

#include "transport/rig.hpp"

namespace rpcrdma::test {

TEST_CASE("a reply is one Send with the call's XID and a grant",
          "[8166-01][8166-03][8166-04][8166-28][5531-06]") {
  scripted_requester rig;
  for (const std::uint32_t asked : {0U, 1U, 0xffffffffU})
    CHECK(to_words(rig.exchange(
              from_words(join(word_string{9, 1, asked, 0, 0, 0, 0}, call_words(9))))) ==
          word_string{9, 1, 64, 0, 0, 0, 0, 9, 1, 0, 0, 0, 0});
}

TEST_CASE("XIDs may fall, wrap round and come again", "[5531-02]") {
  scripted_requester rig;
  for (const std::uint32_t xid : {5U, 3U, 0xffffffffU, 0U, 0x80000000U, 3U, 3U})
    CHECK(rig.exchange(header_words{xid}.with(call_words(xid))) ==
          header_words{xid}.with(reply_words(xid)));
}

TEST_CASE("a handler gets the call's AUTH_SYS credential", "[5531-07]") {
  scripted_requester rig;
  rig.handler = [](request call) {
    CHECK(call.header().credential.flavor == wire::auth_flavor::sys);
    CHECK(to_words(call.header().credential.body) == auth_sys_words());
    serve_echo(std::move(call));
  };
  CHECK(rig.exchange(header_words{}.with(call_words(1, 1, auth_sys_words()), echo_arguments({}))) ==
        header_words{}.with(reply_words(1), echo_arguments({})));
}

TEST_CASE("short messages, DONE, ERROR and stray replies get no answer",
          "[8166-30][8166-41][8166-51]") {
  scripted_requester rig;
  const byte_string whole = header_words{}.with({});
  for (std::size_t size = 1; size < 28; ++size)
    CHECK(rig.is_ignored({whole.begin(), whole.begin() + std::ptrdiff_t(size)}));
  CHECK(rig.is_ignored(from_words({1, 2, 1, 0, 0, 0})));
  CHECK(rig.is_ignored(header_words{.proc = 3}.with({})));
  CHECK(rig.is_ignored(from_words({1, 1, 1, 4, 1, 1, 1})));
  CHECK(rig.is_ignored(from_words({1, 1, 1, 4, 9, 0, 0})));
  CHECK(rig.is_ignored(header_words{}.with(reply_words(1))));
}

TEST_CASE("an unknown version gets ERR_VERS", "[8166-42][8166-45]") {
  scripted_requester rig;
  const std::uint32_t version = GENERATE(0U, 2U, 0xffffffffU);
  CHECK(to_words(rig.exchange(from_words({5, version, 1, 0, 0, 0, 0}))) ==
        word_string{5, version, 64, 4, 1, 1, 1});
  CHECK(rig.serves_a_call());
}

TEST_CASE("an unusable header gets ERR_CHUNK, and its call does not run",
          "[8166-29][8166-42][8166-46][8166-48][8166-52][8267-12]") {
  scripted_requester rig;
  const wire::segment any{wire::remote_key{1}, 8, 0};
  const word_string call = join(call_words(1), word_string{1, 8, 0});
  word_string many_chunks;
  for (int count = 0; count < 65; ++count)
    many_chunks = join(many_chunks, chunk_entry({any}));

  const std::vector<byte_string> cases{
      header_words{.proc = 2}.with(call),
      as_rdma_msgp(call),
      header_words{.proc = 5}.with(call),
      header_words{.proc = 1}.with({}),
      header_words{.proc = 1, .reply = chunk_entry({any})}.with({}),
      header_words{}.with({}),
      header_words{}.with(call_words(2)),
      from_words({1, 1, 1, 0, 1, 0, 0}),
      from_words({1, 1, 1, 0, 0, 1, 0xffffffff, 0}),
      header_words{.reads = read_entry(0, any)}.with(call),
      header_words{.reads = read_entry(50, any)}.with(call),
      header_words{.reads = read_entry(56, any)}.with(call),
      header_words{.reads = join(read_entry(44, any), read_entry(48, any))}.with(call),
      header_words{.reads = read_entry(48, with_length(any, 0xffffffff))}.with(call),
      header_words{.proc = 1, .reads = read_entry(0, with_length(any, 2 << 20))}.with({}),
      header_words{.writes = many_chunks}.with(call),
  };
  for (const byte_string& each : cases) {
    CAPTURE(to_words(each));
    CHECK(to_words(rig.exchange(each)) == err_chunk(1));
  }
  CHECK(rig.served == 0);
  CHECK(rig.serves_a_call());
}

TEST_CASE("a bad RPC header gets an RPC-level answer", "[8166-47][5531-03][5531-05]") {
  scripted_requester rig;
  const header_words header;
  CHECK(rig.exchange(header.with({1, 0, 3, 1, 1, 1, 0, 0, 0, 0})) ==
        header.with({1, 1, 1, 0, 2, 2}));
  CHECK(rig.exchange(header.with({1, 0, 2, 1, 1, 1, 0})) == header.with({1, 1, 0, 0, 0, 4}));
  CHECK(rig.exchange(header.with(join(word_string{1, 0, 2, 1, 1, 1, 1, 404}, word_string(103)))) ==
        header.with({1, 1, 1, 1, 1}));
  CHECK(rig.served == 0);
}

TEST_CASE("a call that is not whole words is garbage, and reaches no handler") {
  scripted_requester rig;
  const byte_string ragged = join(from_words(call_words(1)), patterned(GENERATE(1U, 2U, 7U)));
  const byte_string garbage_args = header_words{}.with({1, 1, 0, 0, 0, 4});
  CHECK(rig.exchange(header_words{}.with({}, ragged)) == garbage_args);
  CHECK(rig.exchange(header_words{.proc = 1, .reads = read_entry(0, rig.readable(ragged))}.with(
            {})) == garbage_args);
  CHECK(rig.served == 0);
  CHECK(rig.serves_a_call());
}

TEST_CASE("a peer that ignores its credits loses its connection") {
  scripted_requester rig(simulated_fabric(), {.transport = {.credits = 2}});
  rig.hold = true;
  for (std::uint32_t xid = 1; xid <= 5; ++xid) {
    CHECK_FALSE(rig.closed_by);
    rig.peer.send(header_words{xid}.with(call_words(xid)));
    rig.settle();
  }
  CHECK(rig.closed_by == errc::protocol_violation);
}

TEST_CASE("dropping a request closes its connection; discarding does not", "[8166-50]") {
  scripted_requester rig;
  rig.handler = [](request call) {
    if (call.header().xid == 1)
      call.discard();
    else if (call.header().xid != 2)
      serve_echo(std::move(call));
  };
  for (int repeat = 0; repeat < 140; ++repeat)
    REQUIRE(rig.is_ignored(header_words{1}.with(call_words(1))));
  rig.peer.send(header_words{2}.with(call_words(2)));
  rig.wait([&] { return bool(rig.peer.failure); });
  CHECK(rig.closed_by.detail() == "a request was dropped without a reply");
}

} // namespace rpcrdma::test
