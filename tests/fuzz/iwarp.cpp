// SPDX-License-Identifier: BSD-3-Clause

// iWARP: the MPA handshake from a socket, and then FPDUs through the receiver. The same stream is
// taken in twice, in different pieces, and has to do the same both times.

#include "fabric/iwarp/handshake.hpp"
#include "fabric/iwarp/receiver.hpp"
#include "fabric/iwarp/response_prediction.hpp"
#include "fuzz/fuzzer.hpp"

#include <sys/socket.h>

namespace rpcrdma::fuzz {
namespace {

namespace iwarp = fabric::iwarp;

// The handshake.

byte_string scripted_mpa(input& in, iwarp::mpa_kind kind) {
  const std::string_view key =
      kind == iwarp::mpa_kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
  const std::uint32_t flags = in.one_in(8) ? in.number(2) : (in.below(2) << 14U) | 0x1002U;
  const byte_string data =
      join(from_words({in.number(4)}), byte_string(in.size(520), std::byte{1}));
  return in.damage(join(byte_string(), std::as_bytes(std::span(key)),
                        from_words({(flags << 16U) | in.twist(std::uint32_t(data.size()))}), data));
}

std::optional<iwarp::mpa_frame> read_mpa(iwarp::mpa_kind kind, byte_view bytes, std::size_t cut) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "no socket pair");
  const posix::descriptor ours(ends[0]);
  const posix::descriptor theirs(ends[1]);
  iwarp::mpa_reader reader(kind);
  iwarp::mpa_frame frame;
  auto progress = iwarp::mpa_reader::progress::waiting;
  std::size_t sent = 0;
  for (const byte_view piece : {bytes.first(cut), bytes.subspan(cut)})
    if (progress == iwarp::mpa_reader::progress::waiting) {
      sent += static_cast<std::size_t>(::write(theirs.get(), piece.data(), piece.size()));
      progress = reader.read(ours, frame);
    }

  const std::size_t size = iwarp::mpa_frame_size(kind, bytes).value_or(0);
  const bool is_frame = size <= bytes.size() && iwarp::decode_mpa(kind, bytes.first(size));
  require(is_frame == (progress == iwarp::mpa_reader::progress::complete),
          "the handshake depends on how its bytes arrive");
  if (!is_frame)
    return std::nullopt;
  byte_string left(sent);
  require(std::max<ssize_t>(::read(ours.get(), left.data(), sent), 0) == ssize_t(sent - size),
          "the handshake took bytes of the first FPDU");
  return frame;
}

std::optional<iwarp::stream_terms> shake_hands(input& in) {
  const auto kind = in.one_in(2) ? iwarp::mpa_kind::reply : iwarp::mpa_kind::request;
  const byte_string bytes = scripted_mpa(in, kind);
  const auto theirs = read_mpa(kind, bytes, in.below(bytes.size() + 1));
  if (!theirs)
    return std::nullopt;
  const byte_string canonical = iwarp::encode_mpa(*theirs);
  const auto again = iwarp::decode_mpa(kind, canonical);
  require(again && iwarp::encode_mpa(*again) == canonical &&
              again->private_data == theirs->private_data,
          "an MPA frame changed in a round trip");
  if (theirs->rejected || iwarp::unsupported_feature(*theirs) != nullptr ||
      (kind == iwarp::mpa_kind::reply && iwarp::check_reply(*theirs)))
    return std::nullopt;

  const iwarp::mpa_frame ours = kind == iwarp::mpa_kind::reply ? iwarp::make_request(false)
                                                               : iwarp::make_reply(*theirs, false);
  const iwarp::stream_terms terms = iwarp::agree(ours, *theirs);
  require(terms.crc == theirs->crc && terms.ord <= iwarp::max_read_depth &&
              (!theirs->enhanced || terms.ord <= theirs->enhanced->ird),
          "the terms are not within what the peer offered");
  return terms;
}

// The stream.

/// A receiver with memory open to Writes, memory open to Reads, and Reads of its own under way.
/// Each is an allocation of its own, so that AddressSanitizer guards it.
class iwarp_end final : public iwarp::receiver_events, public fabric::completion {
public:
  static constexpr std::size_t receive_size = 1024;
  static constexpr std::array<std::uint32_t, 3> sink_sizes{5, 600, 70'000};

  explicit iwarp_end(const iwarp::stream_terms& terms) {
    out_.use_crc(terms.crc);
    in_.use_crc(terms.crc);
    reads_.set_depth(terms.ord);
    if (terms.rtr == iwarp::ready_to_receive::send)
      in_.expect_send_rtr();
    for (const std::uint32_t size : {20'000U, 33U})
      open.push_back(keys_.open(memory_.emplace_back(size), fabric::use::remote_write));
    open.push_back(keys_.open(readable_, fabric::use::remote_read));
    for (const std::uint32_t size : sink_sizes)
      reads_.post(sinks_.emplace_back(size), {wire::remote_key{9}, size, 0}, this);
  }

  void take_in(byte_view stream, std::size_t piece_size, bool predicts) {
    alignas(64) static std::array<std::byte, iwarp::receiver::staging_size> staging;
    for (input rest(stream); !rest.empty() && !ended_;) {
      if (predicts && !in_.unannounced().empty()) {
        iwarp::response_prediction guess(in_, staging);
        input arrived(rest.take(guess.size()));
        std::size_t count = 0;
        for (const iovec& each : guess.pieces()) {
          const byte_view piece = arrived.take(each.iov_len);
          std::ranges::copy(piece, static_cast<std::byte*>(each.iov_base));
          count += piece.size();
        }
        std::ignore = guess.commit(count);
        continue;
      }
      const iwarp::receiver::destination to = in_.prepare(staging);
      require(to.size() != 0, "the receiver has no room, and would take the stream for closed");
      const byte_view piece = rest.take(std::min(piece_size, to.size()));
      const std::size_t direct = std::min(piece.size(), to.direct.size());
      std::ranges::copy(piece.first(direct), to.direct.begin());
      std::ranges::copy(piece.subspan(direct), to.staged.begin());
      in_.commit(to, piece.size());
    }
    require(out_.waiting_answers() <= iwarp::max_read_depth, "too many Read Responses wait");
    require(readable_ == source(), "memory that is only open to Reads was written");
    drain();
  }

  [[nodiscard]] bool agrees_with(const iwarp_end& other) const {
    return events_ == other.events_ && sent_ == other.sent_ && memory_ == other.memory_;
  }

  std::vector<wire::segment> open;

private:
  static const byte_string& source() {
    static const byte_string bytes = test::patterned(700);
    return bytes;
  }

  void drain() {
    std::array<iovec, 16> room{};
    while (!out_.idle()) {
      const std::size_t before = sent_.size();
      for (const iovec& each : out_.gather(room, 4096))
        sent_ =
            join(std::move(sent_), byte_view(static_cast<std::byte*>(each.iov_base), each.iov_len));
      out_.advance(sent_.size() - before);
    }
  }

  void note(std::uint32_t what, byte_view bytes = {}) {
    require(!ended_, "the receiver went on after the stream had ended");
    events_.emplace_back(what, byte_string(bytes.begin(), bytes.end()));
  }
  void on_complete() override { note(1, sinks_[reads_done_++]); }
  bool on_invalidate(wire::remote_key key) override { return keys_.close(key); }
  void on_send(byte_view bytes, std::optional<wire::remote_key> invalidated) override {
    require(bytes.size() <= receive_size, "a Send is longer than the receive");
    note(invalidated ? 2 : 3, bytes);
  }
  void on_fault(iwarp::fault cause, byte_view offender) override {
    std::array<std::byte, iwarp::max_terminate_size> frame{};
    note(4, std::span(frame).first(iwarp::encode_terminate(frame, cause, offender)));
    require(iwarp::decode_terminate(&frame[iwarp::untagged_header_size]) == cause,
            "a Terminate does not carry its cause");
    ended_ = true;
  }
  void on_terminate(iwarp::fault cause) override {
    note(0x10000U | std::uint32_t(cause));
    require(!iwarp::describe(cause).empty() && iwarp::classify(cause) != errc{},
            "a peer's Terminate is not reported as an error");
    ended_ = true;
  }

  byte_string readable_ = source();
  std::vector<byte_string> memory_;
  std::vector<byte_string> sinks_; ///< Each means nothing until its Read completes.
  std::size_t reads_done_ = 0;
  iwarp::key_table keys_{{}};
  iwarp::transmitter out_;
  iwarp::read_queue reads_{out_};
  iwarp::receiver in_{*this, keys_, reads_, out_, receive_size};
  std::vector<std::pair<std::uint32_t, byte_string>> events_;
  byte_string sent_;
  bool ended_ = false;
};

/// Lays FPDUs out as RFC 5040 and 5041 do.
class fpdu_script {
public:
  fpdu_script(input& in, bool crc, std::vector<wire::segment> open)
      : in_(&in), crc_(crc), open_(std::move(open)) {}

  byte_string write() {
    while (!in_->empty() && stream_.size() < 100'000) {
      const std::uint32_t kind = in_->below(32);
      if (kind < 10)
        add_send();
      else if (kind < 17)
        add_write();
      else if (kind < 24)
        add_read_response();
      else if (kind < 30)
        add_read_requests(kind == 29 ? in_->below(140) : 1);
      else if (kind == 30)
        add(0x4147, {0, in_->twist(2), 1, in_->twist(0)}, in_->take(in_->below(64)));
      else
        stream_ = join(std::move(stream_), in_->take(in_->below(64)));
    }
    return std::move(stream_);
  }

private:
  static byte_view filler(std::size_t size) {
    static const byte_string bytes = test::patterned(30'000, 3);
    return std::span(bytes).first(size);
  }

  void add(std::uint32_t control, const word_string& header, byte_view payload) {
    const auto length = std::uint32_t(2 + (4 * header.size()) + payload.size());
    byte_string frame =
        join(from_words({in_->twist((length << 16U) | control)}), from_words(header), payload);
    const std::size_t trailer = iwarp::trailer_size(payload.size());
    iwarp::checksum crc;
    crc.add(frame);
    frame.resize(frame.size() + trailer);
    if (crc_ && !in_->one_in(128))
      crc.seal(std::span(frame).last(trailer));
    stream_ = join(std::move(stream_), frame);
  }

  void add_send() {
    const bool last = !in_->one_in(3);
    const std::uint32_t op = in_->one_in(4) ? 3 + in_->below(4) : 3;
    const std::uint32_t size = in_->size(in_->one_in(8) ? 1100 : 300);
    add((last ? 0x4140U : 0x0140U) | op,
        {in_->twist(std::uint32_t(in_->pick(open_).handle)), in_->twist(0), in_->twist(send_msn_),
         in_->twist(send_offset_)},
        filler(size));
    send_msn_ += last ? 1 : 0;
    send_offset_ = last ? 0 : send_offset_ + size;
  }

  /// A part of an open segment: its key, its offset and its length.
  word_string part_of(const wire::segment& whole) {
    const std::uint32_t start = in_->size(whole.length) % whole.length;
    const std::uint32_t length = in_->size(whole.length) % (whole.length - start + 1);
    return {in_->twist(std::uint32_t(whole.handle)), in_->twist(0),
            in_->twist(std::uint32_t(whole.offset) + start), length};
  }

  void add_write() {
    const word_string part = part_of(open_[in_->one_in(32) ? 2 : in_->below(2)]);
    add(in_->one_in(2) ? 0x8140 : 0xc140, {part[0], part[1], part[2]}, filler(part[3]));
  }

  void add_read_response() {
    const std::uint32_t left = iwarp_end::sink_sizes[answered_ % 3] - answer_offset_;
    if (segment_ == 0 || in_->one_in(3))
      segment_ = in_->one_in(2) ? 30'000 : in_->below(std::min(left, 30'000U) + 1);
    const std::uint32_t size = std::min(left, segment_);
    add(size == left ? 0xc142 : 0x8142,
        {in_->twist(answered_ + 1), in_->twist(0), in_->twist(answer_offset_)}, filler(size));
    answered_ += size == left ? 1 : 0;
    answer_offset_ = size == left ? 0 : answer_offset_ + size;
  }

  void add_read_requests(std::uint32_t count) {
    const word_string part = part_of(open_[in_->one_in(32) ? 0 : 2]);
    const byte_string request =
        from_words({7, 0, 0, in_->twist(part[3]), part[0], part[1], part[2]});
    while (count-- != 0)
      add(0x4141, {0, 1, in_->twist(read_msn_++), 0}, request);
  }

  input* in_;
  bool crc_;
  std::vector<wire::segment> open_;
  byte_string stream_;
  std::uint32_t send_msn_ = 1;
  std::uint32_t send_offset_ = 0;
  std::uint32_t read_msn_ = 1;
  std::uint32_t answered_ = 0;
  std::uint32_t answer_offset_ = 0;
  std::uint32_t segment_ = 0;
};

} // namespace

void fuzz_iwarp(input in) {
  const std::optional<iwarp::stream_terms> terms = shake_hands(in);
  if (!terms)
    return;
  const std::size_t piece_size = 1 + in.size(256);
  iwarp_end at_once(*terms);
  iwarp_end in_pieces(*terms);
  const byte_string stream = fpdu_script(in, terms->crc, at_once.open).write();
  at_once.take_in(stream, SIZE_MAX, true);
  in_pieces.take_in(stream, piece_size + (stream.size() / 512), false);
  require(at_once.agrees_with(in_pieces), "what a stream does depends on how its bytes arrive");
}

} // namespace rpcrdma::fuzz
