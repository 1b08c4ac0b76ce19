// SPDX-License-Identifier: BSD-3-Clause

// Record marking. The parser gets a stream in pieces, and has to find what a plain
// reading of RFC 5531, section 11, finds in the whole.

#include "wire/record_marking.hpp"
#include "fuzz/fuzzer.hpp"

namespace rpcrdma::fuzz {
namespace {

using record_event = wire::record_parser::event;

struct record_reading {
  std::vector<std::pair<std::size_t, byte_string>> records; ///< Each size, and what was kept.
  record_event end = record_event::need_bytes;
  bool operator==(const record_reading&) const = default;
};

struct record_terms {
  std::size_t limit;
  std::size_t room; ///< How much of each record is kept.
};

record_reading read_plainly(input stream, std::size_t left, const record_terms& terms) {
  record_reading found;
  for (byte_string record; left >= 4 && found.end == record_event::need_bytes;) {
    const std::uint32_t mark = stream.number(4);
    const std::size_t length = mark & 0x7fff'ffffU;
    if (record.size() + length > terms.limit)
      return {found.records, record_event::too_long};
    const byte_view fragment = stream.take(length);
    left -= 4 + fragment.size();
    record = join(std::move(record), fragment);
    const bool ended = mark != length && fragment.size() == length;
    if (record.size() >= 8 ? wire::load32(&record[4]) > 1 : ended) {
      found.end = record_event::not_rpc;
    } else if (ended) {
      const std::size_t size = record.size();
      record.resize(std::min(size, terms.room));
      found.records.emplace_back(size, std::exchange(record, {}));
    }
  }
  return found;
}

class record_feeder {
public:
  explicit record_feeder(const record_terms& terms) : parser_(terms.limit), room_(terms.room) {}

  /// As the gateway does, it may put bytes straight where they belong.
  void feed(byte_view piece, bool directly) {
    if (const auto window = parser_.window(); directly && parser_.in_body()) {
      const std::size_t count = std::min(window.size(), piece.size());
      std::ranges::copy(piece.first(count), window.begin());
      parser_.filled(count);
      piece = piece.subspan(count);
    }
    for (found.end = parser_.consume(piece); handle(found.end);)
      found.end = parser_.consume(piece);
    require(piece.empty() || found.end != record_event::need_bytes, "bytes were left over");
  }

  record_reading found;

private:
  bool handle(record_event event) {
    if (event == record_event::head) {
      head_ = parser_.head();
      kept_ = byte_string(room_);
      parser_.accept(kept_);
    } else if (event == record_event::record) {
      const std::size_t size = parser_.size();
      require(head_.size.value_or(size) == size, "a record is not as long as its head said");
      require(room_ < 4 || wire::load32(kept_.data()) == head_.xid, "a head has the wrong XID");
      kept_.resize(std::min(size, room_));
      found.records.emplace_back(size, kept_);
    }
    return event == record_event::head || event == record_event::record;
  }

  wire::record_parser parser_;
  std::size_t room_;
  wire::record_head head_;
  byte_string kept_;
};

} // namespace

void fuzz_record_marking(input in) {
  const record_terms terms{in.number(2), in.number(1)};
  const std::size_t piece_size = 1 + in.number(1);
  std::uint32_t direct_pattern = in.number(4);
  const byte_view whole = in.rest();

  record_feeder feeder(terms);
  for (input stream(whole); !stream.empty() && feeder.found.end == record_event::need_bytes;) {
    direct_pattern = std::rotl(direct_pattern, 1);
    feeder.feed(stream.take(piece_size), direct_pattern % 2 == 1);
  }
  require(feeder.found == read_plainly(input(whole), whole.size(), terms),
          "the parser's records are not the stream's");
}

seed_list record_marking_seeds() {
  return {from_words({0x1000'2002, 0x5555'5555, 0x8000'000c, 1, 0, 7, 0x8000'0008, 2, 1}),
          from_words({0x0040'0600, 0xffff'ffff, 4, 1, 0, 8, 1, 5, 0x8000'0004, 9})};
}

} // namespace rpcrdma::fuzz
