// SPDX-License-Identifier: BSD-3-Clause

// Every case passes on a conversation that gives it an occasion, and fails on one with its fault.

#include "conversation.hpp"
#include "support/catch.hpp"

#include <functional>

namespace rpcrdma::test {
namespace {

using alteration = std::function<void(conversation&)>;

struct planted_fault {
  std::string id;
  alteration fault;
  alteration occasion = [](conversation&) {};
};

void set_word(step& in, std::size_t index, std::uint32_t value) {
  wire::store32(&in.message.payload.at(4 * index), value);
}

void plain_sends(conversation& c) { c["WRITE reply"].invalidates = 0; }

/// What the READ returns in its second segment, and what its length word says.
alteration read_tail(std::uint32_t written, std::uint32_t returned, std::uint32_t claimed) {
  return [=](conversation& c) {
    c["READ tail"].target.length = written;
    c["READ reply"].message.writes[0][1].length = returned;
    set_word(c["READ reply"], 10, 2048 + claimed);
  };
}

alteration repeats_late(const char* name) {
  return [name](conversation& c) { c.insert_before("last call", c[name]); };
}

alteration sends_bytes(const char* name, std::size_t size) {
  return [=](conversation& c) { c[name].message.payload.resize(size - wire::min_header_size); };
}

/// The client sends these words, to which the right answer is ERR_CHUNK, or else none.
planted_fault bad_call(std::string id, const word_string& words, bool gets_error) {
  return {std::move(id),
          [](conversation& c) {
            std::erase_if(c.steps, [](const step& each) { return each.name == "error"; });
            c.insert_before("last call", reply_step("answer", 0x108));
          },
          [=](conversation& c) {
            c["refused call"].raw = words;
            if (!gets_error)
              c.remove("error");
          }};
}

/// The READ gets these results and leaves its chunk unused, under this RPCSEC_GSS credential if
/// there is one. The fault is to use the chunk.
planted_fault unused_chunk(std::string id, std::uint32_t procedure, const word_string& results,
                           const word_string& credential = {}) {
  return {std::move(id),
          [](conversation& c) {
            c["READ reply"].message.writes = conversation()["READ reply"].message.writes;
          },
          [=](conversation& c) {
            const auto size = static_cast<std::uint32_t>(4 * credential.size());
            c["READ call"].message.payload = from_words(
                join(word_string{0x103, 0, 2, 100003, 3, procedure, size == 0 ? 0U : 6U, size},
                     credential, word_string{0, 0, 4, 9, 0, 0, 2526}));
            c["READ reply"].message.payload = reply_step("", 0x103, results).message.payload;
            for (wire::segment& each : c["READ reply"].message.writes[0])
              each.length = 0;
          }};
}

std::vector<planted_fault> client_faults() {
  using talk = conversation;
  return {
      {"8166.call.version",
       [](talk& c) {
         c["refused call"].message.version = c["error"].message.version = 2;
         c["error"].message.error = wire::error_kind::version;
       }},
      {"8166.call.procedure",
       [](talk& c) { c["refused call"].message.proc = wire::procedure::msgp; }},
      {"8166.call.lists", [](talk& c) { c["refused call"].raw = {0x108, 1, 8, 0, 1, 0, 7, 7}; }},
      {"8166.call.xid", [](talk& c) { set_word(c["last call"], 0, 0x999); }},
      {"5531.call.header", [](talk& c) { set_word(c["last call"], 2, 3); }},
      {"8166.call.long-form", [](talk& c) { c["Long call"].message.proc = wire::procedure::msg; }},
      {"8166.call.long-round-up",
       [](talk& c) { c["Long call"].message.reads[0].target.length = 2001; }},
      {"8267.call.eligible", [](talk& c) { set_word(c["WRITE call"], 5, 3); }},
      {"8166.call.read-position", [](talk& c) { c["WRITE call"].message.reads[0].position = 120; }},
      {"8166.call.read-length",
       [](talk& c) { c["WRITE call"].message.reads[0].target.length = 2502; }},
      {"8166.call.read-round-up",
       [](talk& c) { c["WRITE call"].message.reads[0].target.length = 2504; }},
      {"8166.call.stream-round-up", [](talk& c) { c["WRITE call"].message.payload.resize(71); }},
      {"8166.call.write-size", [](talk& c) { c["READ call"].message.writes[0][1].length = 477; }},
      {"8166.call.write-round-up",
       [](talk& c) { c["READ call"].message.writes[0][1].length = 480; }},
      {"8166.call.reply-room",
       [](talk& c) { c["last call"] = call_step("last call", 0x109, 6, {4, 9, 0, 0, 4000}); }},
      {"8166.call.reply-room",
       [](talk& c) { c["last call"] = call_step("last call", 0x109, 6, {4, 9, 0, 0, 1000}); },
       [](talk& c) {
         c.server_says.clear();
         plain_sends(c);
       }},
      {"8166.call.reply-size",
       [](talk& c) { c["READDIR call"].message.reply->at(0).length = 8192; }},
      {"8166.flow.first-call",
       [](talk& c) { c.insert_before("first reply", c.remove("one call")); }},
      {"8166.flow.grant", [](talk& c) { c.insert_before("other reply", c.remove("last call")); },
       [](talk& c) {
         c.remove("refused call");
         c.remove("error");
       }},
      {"8797.call.reserved-bits", [](talk& c) { c.client_says[1] |= 0x00800000U; }},
      {"8797.size.call", sends_bytes("last call", 2052),
       [](talk& c) {
         c.server_says[1] = 0x01010301;
         sends_bytes("last call", 2048)(c);
       }},
      {"8797.size.absent", sends_bytes("last call", 1028),
       [](talk& c) {
         c.server_says.clear();
         plain_sends(c);
         sends_bytes("last call", 1024)(c);
       }},
      {"8167.reverse.header", [](talk& c) { set_word(c["callback's reply"], 0, 0x999); }},
      {"8167.reverse.header", [](talk& c) { set_word(c["callback's reply"], 2, 7); }},
      {"8167.reverse.grant", [](talk& c) { c["callback's reply"].message.credits = 0; }},
  };
}

std::vector<planted_fault> server_faults() {
  using talk = conversation;
  const alteration invalidates = [](talk& c) { c["WRITE reply"].invalidates = 0xa1; };
  return {
      {"5531.auth.none", [](talk& c) { c["last reply"].message.version = 2; }},
      {"5531.xid.any-order", [](talk& c) { c.insert_before("last call", c["first reply"]); }},
      {"8166.error.xid-mismatch", [](talk& c) { set_word(c["last reply"], 0, 0x999); }},
      {"8166.credits.none-asked", [](talk& c) { c["last reply"].message.credits = 0; }},
      {"8166.credits.in-error", [](talk& c) { c["error"].message.credits = 0; }},
      {"8166.long-call.short",
       [](talk& c) { c["Long reply"].message.reads = c["Long call"].message.reads; }},
      {"8166.write-chunk.left-over", [](talk& c) { c["READ reply"].message.writes.clear(); }},
      {"8166.write-chunk.short-result", read_tail(100, 202, 202)},
      {"8166.write-chunk.short-result", read_tail(300, 202, 202)},
      {"8166.write-chunk.short-result", [](talk& c) { c.remove("READ data"); }},
      {"8166.write-chunk.short-result",
       [](talk& c) { ++c["READ reply"].message.writes[0][1].offset; }},
      {"8166.write-chunk.odd-segments",
       [](talk& c) {
         read_tail(206, 206, 202)(c);
         c["READ data"].target.length = c["READ reply"].message.writes[0][0].length = 2044;
       }},
      {"8166.write-chunk.whole", read_tail(202, 202, 190)},
      {"8166.write-chunk.no-round-up", read_tail(204, 202, 202)},
      {"8166.write-chunk.no-round-up", read_tail(204, 204, 202)},
      {"8166.write-chunk.small-result",
       [](talk& c) {
         for (wire::segment& each : c["READ reply"].message.writes[0])
           each.length = 0;
       }},
      unused_chunk("8166.write-chunk.ineligible", 1, {0}),
      unused_chunk("8166.write-chunk.failed-result", 6, {70, 0}),
      unused_chunk("8166.gss.context.write-chunk", 0, {0}, {1, 1, 0, 1, 0}),
      unused_chunk("8166.gss.krb5i.write-chunk", 6, {0}, {1, 0, 5, 2, 0}),
      unused_chunk("8166.gss.krb5p.write-chunk", 6, {0}, {1, 0, 5, 3, 0}),
      {"8166.reply-chunk.not-needed", [](talk& c) { c["other reply"].message.reply.reset(); }},
      {"8166.reply-chunk.not-needed",
       [](talk& c) { c["other reply"].message.reply->at(0).length = 512; }},
      {"8166.long-reply.odd-segments",
       [](talk& c) { c["READDIR reply"].message.reply->at(0).length = 8220; }},
      {"8166.long-reply.whole",
       [](talk& c) {
         c["READDIR data"].target.length = c["READDIR reply"].message.reply->at(0).length = 401;
       }},
      {"8167.callback.form", [](talk& c) { set_word(c["callback"], 0, 0x999); }},
      {"8797.format.reserved-clear", [](talk& c) { c.server_says[1] |= 0x00020000U; }},
      {"8797.threshold.receive-size", sends_bytes("last reply", 4100),
       sends_bytes("last reply", 4096)},
      {"8166.threshold.assumes-1024", sends_bytes("last reply", 1028),
       [](talk& c) {
         c.client_says.clear();
         plain_sends(c);
       }},
      {"8797.invalidate.requester-clear", invalidates,
       [](talk& c) {
         c.client_says[1] = 0x01000303;
         plain_sends(c);
       }},
      {"8797.invalidate.responder-clear", invalidates,
       [](talk& c) {
         c.server_says[1] = 0x01000303;
         plain_sends(c);
       }},
      {"8797.invalidate.own-handle", [](talk& c) { c["READ reply"].invalidates = 0xa1; }},
  };
}

std::vector<planted_fault> transfer_faults() {
  using talk = conversation;
  const auto stray = [](step::type kind, const char* like, std::uint32_t key) {
    return [=](talk& c) {
      wire::segment target = c[like].target;
      target.handle = wire::remote_key{key};
      c.insert_before(like, {.name = "stray", .kind = kind, .target = target});
    };
  };
  return {
      {"8166.read-chunk.whole", [](talk& c) { c["WRITE data"].target.length = 2504; }},
      {"8166.read-chunk.whole", stray(step::type::read, "READ data", 0xb1)},
      {"8166.write-chunk.array-order", stray(step::type::write, "READ data", 0x99)},
      {"8166.write-chunk.array-order", stray(step::type::write, "WRITE data", 0xa1)},
      {"8267.room.write-chunk", [](talk& c) { c["READ data"].target.length = 2049; }},
      {"8267.room.reply-chunk", [](talk& c) { c["READDIR data"].target.length = 8224; },
       [](talk& c) {
         c["READDIR data"].target.length = c["READDIR reply"].message.reply->at(0).length = 8220;
       }},
      {"8166.key.read-chunk", repeats_late("WRITE data")},
      {"8166.key.write-chunk", repeats_late("READ data")},
      {"8166.key.write-chunk", [](talk& c) { c.steps.push_back(c["READ tail"]); }},
      {"8166.key.reply-chunk", repeats_late("READDIR data")},
  };
}

std::vector<planted_fault> answer_faults() {
  planted_fault version = bad_call("8166.error.version", {}, true);
  version.occasion = [](conversation& c) {
    c["refused call"].message.version = c["error"].message.version = 9;
    c["error"].message.error = wire::error_kind::version;
  };
  return {
      version,
      bad_call("8166.error.short-message", {0x108, 1, 8, 0, 0, 0}, false),
      bad_call("8166.error.from-requester", {0x108, 1, 8, 4, 1, 1, 1}, false),
      bad_call("8166.retired.done", {0x108, 1, 8, 3, 0, 0, 0}, false),
      bad_call("8166.error.procedure", {0x108, 1, 8, 9, 0, 0, 0}, true),
      bad_call("8166.retired.msgp", {0x108, 1, 8, 2, 4, 0, 0, 0, 0}, true),
      bad_call("8166.error.nomsg-without-chunks", {0x108, 1, 8, 1, 0, 0, 0}, true),
      bad_call("8166.error.truncated-read-list", {0x108, 1, 8, 0, 1, 0, 7, 7}, true),
      bad_call("8166.error.discriminant", {0x108, 1, 8, 0, 2, 0, 0}, true),
      bad_call("8166.error.unaligned-position", {0x108, 1, 8, 0, 1, 38, 7, 4, 0, 0, 0, 0, 0}, true),
  };
}

} // namespace

TEST_CASE("a conversation with no fault fails nothing, on any fabric, and is summed up") {
  for (const encapsulation via : every_encapsulation) {
    CAPTURE(via);
    const checked result(record({}, via));
    CHECK(result.failures == "");
    CHECK(result.doubted == id_set());
    CHECK(result.totals.messages == 20);
    REQUIRE(result.totals.connections.size() == 1);
    const capture::connection_summary& seen = result.totals.connections[0];
    CHECK_THAT(seen.client, Catch::EndsWith(":700"));
    CHECK_THAT(seen.server, Catch::EndsWith(":20049"));
    CHECK(seen.client_said.values == wire::private_data{true, 4096, 4096});
    CHECK(std::vector{seen.calls, seen.inline_calls, seen.long_calls, seen.with_read_chunk,
                      seen.with_write_chunk,
                      seen.with_reply_chunk} == std::vector<std::uint64_t>{9, 4, 1, 1, 1, 2});
    CHECK(std::vector{seen.replies, seen.long_replies, seen.errors, seen.invalidations,
                      seen.callbacks, seen.unanswered,
                      seen.most_in_flight} == std::vector<std::uint64_t>{9, 1, 1, 1, 1, 0, 2});
    CHECK(seen.bytes_read == 2501 + 2000);
    CHECK(seen.bytes_written == 2250 + 400);
    CHECK(seen.unjudged.empty());
    CHECK_THAT(seen.ending, Catch::StartsWith("the client "));
    // Both credits are in use from one call to its reply, which on RoCE has an ACK in between.
    const double apart = via < encapsulation::iwarp ? 100 : 50;
    CHECK(std::abs((seen.out_of_credits.count() * 1e6) - apart) < 0.01);
    CHECK(std::abs(seen.latencies.quantile(0.1) - apart) < apart / 50);
  }
}

TEST_CASE("every capture case fails behind its fault, and passes without it") {
  id_set covered;
  for (const planted_fault& each :
       join(client_faults(), server_faults(), transfer_faults(), answer_faults())) {
    covered.insert(each.id);
    conversation sound;
    each.occasion(sound);
    conversation faulty = sound;
    each.fault(faulty);
    for (const encapsulation via : {encapsulation::roce2, encapsulation::iwarp}) {
      CAPTURE(each.id, via);
      const checked before(record(sound, via));
      CHECK(before.passed.contains(each.id));
      id_set expected = before.failed;
      expected.insert(each.id);
      const checked after(record(faulty, via, 333));
      INFO(after.failures);
      CHECK(after.failed == expected);
    }
  }
  id_set all;
  for (const conform::case_info& each : capture::case_list())
    CHECK(all.insert(each.id).second);
  CHECK(covered == all);
}

TEST_CASE("a grant that falls is no fault of the calls that an earlier one allowed") {
  conversation talk;
  talk["Long reply"].message.credits = 3;
  talk["other reply"].message.credits = 1;
  talk.insert_before("callback", talk.remove("refused call"));
  CHECK(checked(record(talk, encapsulation::roce2)).failures == "");
  talk.insert_before("callback", talk.remove("last call"));
  CHECK(checked(record(talk, encapsulation::roce2)).failed == id_set{"8166.flow.grant"});
}

TEST_CASE("a fault is still found when the capture lacks the start of its connection") {
  conversation talk;
  read_tail(100, 202, 202)(talk);
  repeats_late("READDIR data")(talk);
  for (const encapsulation via : every_encapsulation) {
    CAPTURE(via);
    recording late = record(talk, via);
    late.frames.erase(late.frames.begin(),
                      late.frames.begin() + (via < encapsulation::iwarp ? 3 : 4));
    const checked result(late);
    CHECK(result.failed == id_set{"8166.write-chunk.short-result", "8166.key.reply-chunk"});
    CHECK(result.totals.messages == 20);
    REQUIRE(result.totals.connections.size() == 1);
    CHECK_THAT(result.totals.connections[0].unjudged.at(0), Catch::Contains("setup"));
  }
}

} // namespace rpcrdma::test
