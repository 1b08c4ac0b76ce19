// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace rpcrdma::doctor {

/// Payloads that do not repeat within themselves, so that a misplaced byte shows. Those with nearby
/// numbers differ throughout, so that the bytes of an earlier transfer cannot pass for a later's.
class test_data {
public:
  explicit test_data(std::size_t longest);

  [[nodiscard]] std::span<const std::byte> payload(std::uint32_t number, std::size_t size) const;

private:
  std::vector<std::byte> noise_;
};

/// Throws `errc::fabric_failure` unless they are equal. The error says how `what` differs.
void require_intact(std::span<const std::byte> found, std::span<const std::byte> expected,
                    std::string_view what);

} // namespace rpcrdma::doctor
