// SPDX-License-Identifier: BSD-3-Clause

// What our server does with each legal layout of chunks.

#include "transport/rig.hpp"

#include <rpcrdma/nfs.hpp>

namespace rpcrdma::test {
namespace {

byte_string part_of(const byte_string& whole, std::size_t from, std::size_t to) {
  return {whole.begin() + std::ptrdiff_t(from), whole.begin() + std::ptrdiff_t(to)};
}

} // namespace

TEST_CASE("a Read chunk is rebuilt with its round-up, cut anywhere",
          "[8166-11][8166-12][8166-14][8166-16][8166-18][8166-31]") {
  FOR_EACH_FABRIC(fabric);
  scripted_requester rig(fabric);
  const byte_string item = patterned(5);
  const byte_string padded = join(item, byte_string(3));
  const byte_string expected =
      header_words{}.with(reply_words(1), join(from_words({1}), xdr_opaque(item), from_words({0})));

  for (const std::vector<std::size_t>& cuts :
       {std::vector<std::size_t>{5}, {8}, {5, 8}, {1, 2, 5}, {3, 3, 5}}) {
    // The last segment is made first, so that only the list gives the order, and no key or address.
    word_string reads;
    for (std::size_t index = cuts.size(); index-- != 0;) {
      const byte_string part = part_of(padded, index == 0 ? 0 : cuts[index - 1], cuts[index]);
      reads = join(read_entry(48, part.empty() ? wire::segment() : rig.readable(part)), reads);
    }
    CAPTURE(cuts);
    CHECK(rig.exchange(header_words{.reads = reads}.with(
              join(call_words(1), word_string{1, 5, 0}))) == expected);
  }
}

TEST_CASE("positions count earlier chunks, in any list order, beside a Long Call too",
          "[8166-15][8166-25][8166-27][8267-11]") {
  scripted_requester rig;
  const byte_string first = patterned(5, 1);
  const byte_string second = patterned(6, 2);
  const word_string stream = join(call_words(1), word_string{2, 5, 6, 0});
  const word_string a = read_entry(48, rig.readable(first));
  const word_string b = read_entry(60, rig.readable(second));
  const word_string zero = join(read_entry(0, rig.readable(part_of(from_words(stream), 0, 7))),
                                read_entry(0, rig.readable(part_of(from_words(stream), 7, 56))));
  const byte_string expected =
      header_words{}.with(reply_words(1), join(from_words({2}), xdr_opaque(first),
                                               xdr_opaque(second), from_words({0})));

  CHECK(rig.exchange(header_words{.reads = join(a, b)}.with(stream)) == expected);
  CHECK(rig.exchange(header_words{.reads = join(b, a)}.with(stream)) == expected);
  CHECK(rig.exchange(header_words{.proc = 1, .reads = join(zero, a, b)}.with({})) == expected);
  CHECK(rig.exchange(header_words{.proc = 1, .reads = zero}.with({})) ==
        header_words{}.with(join(reply_words(1), word_string{2, 5, 6, 0})));
}

TEST_CASE("a Long Call, a Read chunk and a Write chunk may have 16 segments each", "[8267-11]") {
  scripted_requester rig;
  const byte_string stream = from_words(join(call_words(1), word_string{1, 33, 0}));
  const byte_string item = patterned(33);
  word_string reads;
  for (const auto& [position, whole] : {std::pair(0U, stream), std::pair(48U, item)})
    for (std::size_t index = 0; index < 16; ++index) {
      const byte_string part =
          part_of(whole, whole.size() * index / 16, whole.size() * (index + 1) / 16);
      reads = join(reads, read_entry(position, rig.readable(part)));
    }
  std::vector<wire::segment> offered(16);
  for (std::size_t index = 0; index < 16; ++index)
    offered[index] = rig.writable(index == 15 ? 3 : 2);

  const word_string writes = chunk_entry(offered);
  CHECK(rig.exchange(header_words{.proc = 1, .reads = reads, .writes = writes}.with({})) ==
        header_words{.writes = writes}.with(join(reply_words(1), word_string{1, 33, 0})));
  CHECK(rig.written() == item);
}

TEST_CASE("a chunk that is not exactly an eligible item is refused",
          "[8166-10][8166-13][8166-54][8166-57][8166-60]") {
  scripted_requester rig;
  const auto refused = [&](std::size_t position, std::size_t length, const word_string& stream) {
    const word_string reads = read_entry(position, rig.readable(byte_string(length)));
    return to_words(rig.exchange(header_words{.reads = reads}.with(stream))) == err_chunk(1);
  };
  CHECK(refused(48, 8, join(call_words(1), word_string{0, 8})));
  CHECK(refused(48, 6, join(call_words(1), word_string{1, 5, 0})));
  CHECK(refused(48, 12, join(call_words(1), word_string{1, 5})));
  CHECK(refused(32, 8, {1, 0, 2, echo_program, 1, 1, 1, 8, 0, 0, 0, 0}));
  CHECK(refused(68, 8, {1, 0, 2, echo_program, 1, 1, 6, 20, 1, 0, 9, 2, 0, 0, 0, 1, 8, 0}));
  CHECK(rig.served == 0);
}

TEST_CASE("a result fills its Write chunk in order, with no round-up",
          "[8166-20][8166-22][8166-32]") {
  FOR_EACH_FABRIC(fabric);
  scripted_requester rig(fabric);
  const wire::segment made_first = rig.writable(10);
  const std::vector<wire::segment> offered{rig.writable(3), {}, made_first, rig.writable(4)};
  const byte_string item = patterned(9);
  const byte_string answer = rig.exchange(header_words{.writes = chunk_entry(offered)}.with(
      call_words(1), join(from_words({1}), xdr_opaque(item), from_words({0}))));

  const word_string echoed =
      chunk_entry({offered[0], {}, with_length(offered[2], 6), with_length(offered[3], 0)});
  CHECK(answer == header_words{.writes = echoed}.with(join(reply_words(1), word_string{1, 9, 0})));
  CHECK(rig.written() ==
        join(part_of(item, 3, 9), byte_string(4), part_of(item, 0, 3), byte_string(4)));
}

TEST_CASE("a result that is not eligible stays inline beside a Write chunk", "[8166-10][8166-34]") {
  scripted_requester rig;
  const wire::segment data = rig.writable(2000);
  const byte_string plain = echo_arguments({}, 2000);
  CHECK(rig.exchange(header_words{.writes = chunk_entry({data})}.with(call_words(1), plain)) ==
        header_words{.writes = chunk_entry({with_length(data, 0)})}.with(reply_words(1), plain));
  CHECK(rig.written() == byte_string(2000));
}

TEST_CASE("the Write chunk of an NFSv4 READ that fails comes back empty", "[8267-09]") {
  scripted_requester rig(simulated_fabric(), {.transport = {.binding = nfs_binding()}});
  // A COMPOUND with no tag and one READ (25) of 8 bytes, which gets NFS4ERR_IO (5).
  const word_string call{1, 0, 2, 100003, 4, 1, 0, 0, 0, 0, 0, 0, 1, 25, 0, 0, 0, 0, 0, 0, 8};
  const word_string answer = join(reply_words(1), word_string{5, 0, 1, 25, 5});
  rig.handler = [&](request received) { received.reply(message_of(from_words(answer))); };
  CHECK(rig.exchange(header_words{.writes = chunk_entry({rig.writable(8)})}.with(call)) ==
        header_words{.writes = chunk_entry({})}.with(answer));
}

TEST_CASE("empty, leftover and skipped Write chunks pair with their results",
          "[8166-34][8166-36][8267-07][8267-08][8267-09]") {
  scripted_requester rig(simulated_fabric(), {});
  byte_string item = patterned(4);
  rig.handler = [&](request call) {
    CHECK(call.write_chunk_count() == 4);
    CHECK(call.write_chunk_room(2) == 16);
    message answer = call.start_reply();
    answer.append_placeable(buffer::lend(item));
    answer.mark_absent();
    answer.append_placeable(buffer::lend(item));
    call.reply(std::move(answer));
  };
  const wire::segment skipped = rig.writable(8);
  const wire::segment used = rig.writable(16);
  const wire::segment leftover = rig.writable(8);
  const byte_string answer =
      rig.exchange(header_words{.writes = join(chunk_entry({}), chunk_entry({skipped}),
                                               chunk_entry({used}), chunk_entry({leftover}))}
                       .with(call_words(1)));

  const word_string echoed =
      join(chunk_entry({}), chunk_entry({}), chunk_entry({with_length(used, 4)}),
           chunk_entry({with_length(leftover, 0)}));
  CHECK(answer == header_words{.writes = echoed}.with(reply_words(1),
                                                      join(xdr_opaque(item), from_words({4}))));
  CHECK(rig.written() == join(byte_string(8), item, byte_string(20)));
}

TEST_CASE("a Reply chunk is used only when needed, and always echoed",
          "[8166-26][8166-27][8166-38][8166-39]") {
  scripted_requester rig(simulated_fabric(), {.transport = with_echo_binding()}, {});
  const wire::segment data = rig.writable(8);
  const std::vector<wire::segment> offered{rig.writable(1001), rig.writable(1000)};
  const header_words header{.writes = chunk_entry({data}), .reply = chunk_entry(offered)};

  header_words expected{.writes = chunk_entry({with_length(data, 0)}),
                        .reply =
                            chunk_entry({with_length(offered[0], 0), with_length(offered[1], 0)})};
  CHECK(rig.exchange(header.with(call_words(1))) == expected.with(reply_words(1)));

  const byte_string plain = xdr_opaque(patterned(1501));
  expected = {.proc = 1,
              .writes = chunk_entry({with_length(data, 7)}),
              .reply = chunk_entry({offered[0], with_length(offered[1], 24 + 8 + 1508 - 1001)})};
  CHECK(rig.exchange(header.with(call_words(1), join(from_words({1}), xdr_opaque(patterned(7)),
                                                     plain))) == expected.with({}));
  CHECK(rig.written() == join(patterned(7), byte_string(1),
                              from_words(join(reply_words(1), word_string{1, 7})), plain,
                              byte_string(2001 - 1540)));
}

TEST_CASE("chunks that are too small get ERR_CHUNK and no Write", "[8166-48][8267-01]") {
  scripted_requester rig(simulated_fabric(), {.transport = with_echo_binding()}, {});
  const word_string writes = join(chunk_entry({rig.writable(8)}), chunk_entry({rig.writable(8)}));
  CHECK(to_words(rig.exchange(header_words{.writes = writes}.with(
            call_words(1), echo_arguments({8, 9})))) == err_chunk(1));
  CHECK(to_words(rig.exchange(
            header_words{.writes = writes, .reply = chunk_entry({rig.writable(1200)})}.with(
                call_words(1), echo_arguments({8}, 1200)))) == err_chunk(1));
  CHECK(rig.written() == byte_string(1216));
}

TEST_CASE("nothing is placed in a reply under RPCSEC_GSS integrity or privacy", "[8166-60]") {
  scripted_requester rig;
  const wire::segment data = rig.writable(8);
  const word_string protected_call = call_words(1, 6, {1, 0, 9, GENERATE(2U, 3U), 0});
  CHECK(rig.exchange(header_words{.writes = chunk_entry({data})}.with(protected_call,
                                                                      echo_arguments({8}))) ==
        header_words{.writes = chunk_entry({with_length(data, 0)})}.with(reply_words(1),
                                                                         echo_arguments({8})));
}

TEST_CASE("a reply invalidates the call's first key, only if both sides agreed",
          "[8797-04][8797-05][8797-06][8797-08]") {
  const word_string private_data = GENERATE(private_words(true), private_words(false),
                                            word_string(), word_string({0xf6ab0e18, 0x02010303}));
  const bool client_agrees = private_data == private_words(true);
  const bool server_agrees = GENERATE(false, true);
  scripted_requester rig(simulated_fabric(),
                         {.transport = with_echo_binding({.remote_invalidation = server_agrees})},
                         private_data);
  CAPTURE(private_data, server_agrees);
  CHECK(rig.serves_a_call());
  CHECK_FALSE(rig.peer.received.back().invalidated);

  // As Linux does, the chunk ends with a pad segment that other calls share.
  const wire::segment data = rig.writable(5);
  const header_words header{.writes = chunk_entry({data, rig.writable(4)})};
  rig.exchange(header.with(call_words(1), echo_arguments({99})));
  CHECK_FALSE(rig.peer.received.back().invalidated);
  rig.exchange(header.with(call_words(1), echo_arguments({5})));
  CHECK(rig.peer.received.back().invalidated ==
        (client_agrees && server_agrees ? std::optional(data.handle) : std::nullopt));
}

} // namespace rpcrdma::test
