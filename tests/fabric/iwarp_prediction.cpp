// SPDX-License-Identifier: BSD-3-Clause
// Receiving many FPDUs of a Read Response at once, on a guess at where they will be cut.

#include "iwarp_bytes.hpp"

#include "fabric/iwarp/response_prediction.hpp"

#include <random>

namespace rpcrdma::test {
namespace {

namespace iwarp = fabric::iwarp;

/// A stream with one long Read under way, whose sink lies between guard bytes.
struct long_read final : iwarp::receiver_events, fabric::completion {
  static constexpr std::size_t guard = 64;
  static constexpr std::byte unwritten{0x77};

  explicit long_read(std::size_t size) : memory(size + (2 * guard), unwritten) {
    in.use_crc(true);
    reads.set_depth(1);
    reads.post(sink(), {wire::remote_key{5}, static_cast<std::uint32_t>(size), 0}, this);
  }

  std::span<std::byte> sink() {
    return std::span(memory).subspan(guard, memory.size() - 2 * guard);
  }

  /// Reads as the stream does, but goes on guessing after a wrong guess.
  void feed(std::span<const std::byte> data, auto&& next_step) {
    static std::array<std::byte, iwarp::receiver::staging_size> staging;
    while (!data.empty() && !in.has_stopped()) {
      auto arrived = data.first(std::min<std::size_t>(next_step(), data.size()));
      std::size_t count = 0;
      const auto fill = [&](void* to, std::size_t room) {
        const std::size_t part = std::min(room, arrived.size() - count);
        std::copy_n(arrived.data() + count, part, static_cast<std::byte*>(to));
        count += part;
      };
      if (in.unannounced().empty()) {
        const auto to = in.prepare(staging);
        fill(to.direct.data(), to.direct.size());
        fill(to.staged.data(), to.staged.size());
        in.commit(to, count);
      } else {
        iwarp::response_prediction guess(in, staging);
        for (const iovec& piece : guess.pieces())
          fill(piece.iov_base, piece.iov_len);
        wrong_guesses += guess.commit(count) ? 0U : 1U;
      }
      ++system_calls;
      data = data.subspan(count);
    }
  }

  bool on_invalidate(wire::remote_key /*key*/) override { return false; }
  void on_send(std::span<const std::byte> text, std::optional<wire::remote_key> /*key*/) override {
    log += to_hex(text) + "; ";
  }
  void on_fault(iwarp::fault cause, std::span<const std::byte> /*offender*/) override {
    refusal = cause;
  }
  void on_terminate(iwarp::fault /*cause*/) override { log += "terminated; "; }
  void on_complete() override {
    log += "done; ";
    result.assign(sink().begin(), sink().end());
    std::ranges::fill(sink(), unwritten); // The sink is its owner's again.
  }

  [[nodiscard]] bool is_untouched() const {
    return std::ranges::count(memory, unwritten) == std::ssize(memory);
  }

  byte_string memory;
  byte_string result;
  iwarp::key_table keys{{1, 2, 3}};
  iwarp::transmitter out;
  iwarp::read_queue reads{out};
  iwarp::receiver in{*this, keys, reads, out, 64};
  std::string log;
  std::optional<iwarp::fault> refusal;
  unsigned system_calls = 0;
  unsigned wrong_guesses = 0;
};

/// A Read Response in segments of these sizes, and then a Send. A size of 0 is a Send in between.
struct cut_response {
  explicit cut_response(const std::vector<std::size_t>& sizes) {
    std::minstd_rand noise(1); // NOLINT(cert-msc*)
    std::uint32_t sends = 0;
    for (const std::size_t& size : sizes) {
      byte_string part(size);
      std::ranges::generate(part, [&] { return static_cast<std::byte>(noise() >> 8U); });
      const auto header =
          tagged_header(&size == &sizes.back() ? "c142" : "8142", wire::remote_key{1}, data.size());
      stream = joined(
          {stream, size != 0 ? framed(header, part) : framed(send_header(++sends) + "0102")});
      data = joined({data, part});
      expected_log += size != 0 ? "" : "0102; ";
    }
    stream = joined({stream, framed(send_header(++sends) + "0304")});
    expected_log += "done; 0304; ";
  }

  byte_string data;
  byte_string stream;
  std::string expected_log;
};

TEST_CASE("an evenly cut Read Response is received in one guess", "[iwarp]") {
  const cut_response response({20001, 20001, 20001, 20001, 20001, 20001, 77});
  long_read end(response.data.size());
  end.feed(response.stream, [] { return SIZE_MAX; });
  CHECK(end.log == response.expected_log);
  CHECK((end.result == response.data));
  CHECK(end.wrong_guesses == 0);
  CHECK(end.system_calls == 3); // Its start, the rest of it, and the rest of the Send.
}

TEST_CASE("a wrong guess loses nothing, wherever TCP cuts the stream", "[iwarp]") {
  const auto sizes = GENERATE(values<std::vector<std::size_t>>({{17000, 17000, 0, 17000, 9},
                                                                {17000, 17001, 17002, 17003},
                                                                {40000, 17000, 3, 0, 17000, 40000},
                                                                {17000, 65521, 17000, 0, 0, 1}}));
  const cut_response response(sizes);
  unsigned wrong_guesses = 0;
  for (unsigned seed = 1; seed <= 60; ++seed) {
    CAPTURE(sizes, seed);
    std::minstd_rand random(seed);
    long_read end(response.data.size());
    // Every other seed creeps through the first boundary.
    end.feed(response.stream, [&]() -> std::size_t {
      if (seed % 2 == 0 && end.system_calls < 24)
        return end.system_calls == 1 ? sizes.front() - 1
                                     : 1 + (random() % 4) + (end.system_calls == 0 ? 16 : 0);
      return 1 + (random() % 100'000);
    });
    REQUIRE(end.log == response.expected_log);
    REQUIRE((end.result == response.data));
    REQUIRE(end.is_untouched());
    wrong_guesses += end.wrong_guesses;
  }
  CHECK(wrong_guesses > 0);
}

TEST_CASE("a fault amid a guess stops the stream, and the Read never completes", "[iwarp]") {
  cut_response response({20000, 20000, 20000, 20000});
  const auto [offset, cause] = GENERATE(table<std::size_t, iwarp::fault>(
      {{30000, iwarp::fault::bad_crc}, {(2 * 20020) + 7, iwarp::fault::tagged_invalid_stag}}));
  response.stream[offset] ^= std::byte{2};
  long_read end(response.data.size());
  end.feed(response.stream, [] { return SIZE_MAX; });
  CHECK(end.refusal == cause);
  CHECK(end.log.empty());
}

} // namespace
} // namespace rpcrdma::test
