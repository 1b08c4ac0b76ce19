// SPDX-License-Identifier: BSD-3-Clause
#include "nfs/content.hpp"

#include "load/workload.hpp"

#include <algorithm>
#include <cstring>

namespace rpcrdma::bench {
namespace {

constexpr std::size_t content_period = 1'000'003;

/// The content from `offset` on, for `limit` bytes or to the end of the period.
std::span<const std::byte> content_from(std::uint64_t offset, std::size_t limit) {
  static const file_image image(content_period);
  const std::size_t start = offset % content_period;
  return image.bytes().subspan(start, std::min(limit, content_period - start));
}

} // namespace

void write_content(std::span<std::byte> to, std::uint64_t offset, std::byte mask) {
  for (std::size_t done = 0; done < to.size();) {
    const auto part = content_from(offset + done, to.size() - done);
    if (mask == std::byte{})
      std::memcpy(&to[done], part.data(), part.size());
    else
      std::ranges::transform(part, &to[done], [mask](std::byte each) { return each ^ mask; });
    done += part.size();
  }
}

std::optional<std::size_t> find_wrong_byte(std::span<const std::byte> data, std::uint64_t offset,
                                           std::byte mask) {
  for (std::size_t done = 0; done < data.size();) {
    const auto part = content_from(offset + done, data.size() - done);
    if (mask != std::byte{} || std::memcmp(&data[done], part.data(), part.size()) != 0)
      for (std::size_t index = 0; index < part.size(); ++index)
        if (data[done + index] != (part[index] ^ mask))
          return done + index;
    done += part.size();
  }
  return std::nullopt;
}

} // namespace rpcrdma::bench
