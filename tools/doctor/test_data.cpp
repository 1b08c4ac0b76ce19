// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/test_data.hpp"

#include <rpcrdma/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace rpcrdma::doctor {
namespace {

/// Each payload starts at another byte of the same noise.
constexpr std::size_t distinct_payloads = 4096;

} // namespace

test_data::test_data(std::size_t longest) : noise_(longest + distinct_payloads + 8) {
  std::mt19937_64 dice; // NOLINT(cert-msc51-cpp): every run moves the same bytes.
  for (std::size_t at = 0; at + 8 <= noise_.size(); at += 8) {
    const std::uint64_t word = dice();
    std::memcpy(&noise_[at], &word, sizeof word);
  }
}

std::span<const std::byte> test_data::payload(std::uint32_t number, std::size_t size) const {
  return std::span(noise_).subspan(number % distinct_payloads, size);
}

void require_intact(std::span<const std::byte> found, std::span<const std::byte> expected,
                    std::string_view what) {
  if (found.size() != expected.size())
    throw exception(errc::fabric_failure,
                    fmt::format("{} has {} bytes, not {}", what, found.size(), expected.size()));
  if (found.empty() || std::memcmp(found.data(), expected.data(), found.size()) == 0)
    return;
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  throw exception(errc::fabric_failure,
                  fmt::format("{} is damaged: byte {} of {} is {:#04x}, not {:#04x}", what,
                              wrong - found.begin(), found.size(), static_cast<unsigned>(*wrong),
                              static_cast<unsigned>(*right)));
}

} // namespace rpcrdma::doctor
