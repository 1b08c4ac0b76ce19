// SPDX-License-Identifier: BSD-3-Clause
#include "load/workload.hpp"

#include <rpcrdma/error.hpp>
#include <rpcrdma/wire.hpp>

#include <fmt/format.h>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <random>
#include <stdexcept>

namespace rpcrdma::bench {
namespace {

// The file has two handles. Writes through the second are compared with its content.
constexpr std::uint32_t handle_size = 8;
constexpr std::uint64_t plain_handle = 0x62656e6368000000;
constexpr std::uint64_t checked_handle = plain_handle + 1;

constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Large payloads lie in huge pages where the system has them, as on a host tuned for RDMA.
std::byte* allocate_pages(std::size_t size) {
  const std::size_t page =
      size >= huge_page / 2 ? huge_page : static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t whole = std::max(page, (size + page - 1) / page * page);
  void* pages = std::aligned_alloc(page, whole);
  if (pages != nullptr && page == huge_page)
    madvise(pages, whole, MADV_HUGEPAGE);
  return static_cast<std::byte*>(pages);
}
constexpr std::size_t max_bytes_in_flight = std::size_t{4} << 30U;

} // namespace

const char* to_string(operation op) noexcept {
  if (op == operation::null)
    return "null";
  if (op == operation::getattr)
    return "getattr";
  if (op == operation::mixed)
    return "mixed";
  return op == operation::read ? "read" : "write";
}

std::optional<operation> operation_of(std::uint32_t procedure) noexcept {
  const auto op = static_cast<operation>(procedure);
  if (op == operation::null || op == operation::read || op == operation::write)
    return op;
  return std::nullopt;
}

void workload::validate(std::size_t max_payload) const {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds)
      throw exception(errc::bad_option, complaint);
  };
  require(depth >= 1 && depth <= max_depth, fmt::format("--depth must be 1 to {}", max_depth));
  require(connections >= 1 && connections <= max_connections &&
              idle <= max_connections - connections,
          fmt::format("--connections and --idle must come to 1 to {}", max_connections));
  require(max_payload <= max_size, "--max-payload must be at most 16 MiB");
  require(size <= max_payload,
          fmt::format("--size {} is more than --max-payload, {}", size, max_payload));
  require(size <= max_bytes_in_flight / depth / connections,
          "--size, --depth and --connections come to more than 4 GiB in flight");
}

call_totals& call_totals::operator+=(const call_totals& more) noexcept {
  null += more.null;
  getattr += more.getattr;
  read += more.read;
  write += more.write;
  commit += more.commit;
  return *this;
}

page_block::page_block(std::size_t size) : data_(allocate_pages(size), std::free), size_(size) {
  if (!data_)
    throw std::bad_alloc();
  std::memset(data_.get(), 0x5a, size);
}

file_image::file_image(std::size_t max_payload)
    : block_(wire::padded(std::min(max_payload, max_size)) + max_offset) {
  std::minstd_rand words; // NOLINT(cert-msc*): both ends need the same sequence.
  for (std::size_t at = 0; at < bytes().size(); at += 4)
    wire::store32(&bytes()[at], static_cast<std::uint32_t>(words()));
}

bool file_image::matches(const order& call, std::span<const std::byte> payload) const noexcept {
  return payload.size() == call.size &&
         (payload.empty() || std::memcmp(payload.data(), range(call).data(), call.size) == 0);
}

nfs_status file_image::judge(const order& call, std::span<const std::byte> payload) const noexcept {
  if (!covers(call))
    return nfs_status::invalid;
  const bool differs = call.op == operation::write && call.check && !matches(call, payload);
  return differs ? nfs_status::io : nfs_status::ok;
}

void encode_arguments(const order& call, std::byte* to) noexcept {
  if (call.op == operation::null)
    return;
  to = wire::store32(to, handle_size);
  to = wire::store64(to, call.check ? checked_handle : plain_handle);
  to = wire::store64(to, call.offset);
  to = wire::store32(to, call.size);
  if (call.op == operation::write)
    wire::store32(wire::store32(to, 0), call.size); // UNSTABLE, and the data's length.
}

std::optional<order> decode_arguments(operation op, std::span<const std::byte> bytes) noexcept {
  if (op == operation::null)
    return order{};
  if (bytes.size() < arguments_size(op) || wire::load32(bytes.data()) != handle_size)
    return std::nullopt;
  const std::uint64_t handle = wire::load64(&bytes[4]);
  const std::uint32_t size = wire::load32(&bytes[20]);
  if ((handle != plain_handle && handle != checked_handle) || wire::load32(&bytes[12]) != 0 ||
      (op == operation::write && wire::load32(&bytes[28]) != size))
    return std::nullopt;
  return order{op, size, wire::load32(&bytes[16]), handle == checked_handle};
}

void encode_results(const order& call, nfs_status status, std::byte* to) noexcept {
  if (call.op == operation::null)
    return;
  // Every other field is zero: no attributes, not at the end of the file, UNSTABLE.
  std::fill_n(to, results_size(call.op, status), std::byte{});
  wire::store32(to, static_cast<std::uint32_t>(status));
  if (status != nfs_status::ok)
    return;
  if (call.op == operation::read) {
    wire::store32(to + 8, call.size);
    wire::store32(to + 16, call.size);
  } else {
    wire::store32(to + 12, call.size);
  }
}

void require_ok(nfs_status status) {
  if (status == nfs_status::io)
    throw std::runtime_error("a payload reached the server damaged");
  if (status == nfs_status::invalid)
    throw std::runtime_error("the server refused the size: raise its --max-payload");
  if (status != nfs_status::ok)
    throw std::runtime_error(fmt::format("NFS error {}: is the server `rpcrdma-bench serve`?",
                                         static_cast<std::uint32_t>(status)));
}

void require_results(const order& call, std::span<const std::byte> bytes) {
  if (call.op == operation::null)
    return;
  if (bytes.size() >= 4)
    require_ok(static_cast<nfs_status>(wire::load32(bytes.data())));
  if (bytes.size() < results_size(call.op) ||
      wire::load32(&bytes[call.op == operation::read ? 16 : 12]) != call.size)
    throw std::runtime_error("a reply does not account for the bytes of its call");
}

} // namespace rpcrdma::bench
