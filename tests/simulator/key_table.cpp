// SPDX-License-Identifier: BSD-3-Clause
#include "simulator/key_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rpcrdma::sim {
namespace {

constexpr unsigned tag_bits = 8;
constexpr unsigned remote_rights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

bool lies_within(std::uint64_t address, std::uint64_t length, std::uint64_t start,
                 std::uint64_t size) noexcept {
  return address >= start && length <= size && address - start <= size - length;
}

bool lies_within(std::uint64_t address, std::uint64_t length, const ibv_mr& region) noexcept {
  return lies_within(address, length, reinterpret_cast<std::uintptr_t>(region.addr), region.length);
}

std::byte* bytes_at(const ibv_mr& region, std::uint64_t address) noexcept {
  return static_cast<std::byte*>(region.addr) +
         (address - reinterpret_cast<std::uintptr_t>(region.addr));
}

} // namespace

std::uint32_t key_table::new_key() noexcept {
  constexpr std::uint32_t indexes = 0xffffff;
  do
    last_index_ = (last_index_ % indexes) + 1;
  while (regions_.contains(last_index_) || windows_.contains(last_index_));
  return last_index_ << tag_bits;
}

key_table::region* key_table::find_region(std::uint32_t key) noexcept {
  const auto found = regions_.find(key >> tag_bits);
  return found != regions_.end() && found->second.lkey == key ? &found->second : nullptr;
}

key_table::window* key_table::find_window(std::uint32_t key) noexcept {
  const auto found = windows_.find(key >> tag_bits);
  return found != windows_.end() ? &found->second : nullptr;
}

void key_table::remove_domain(ibv_pd& handle) {
  if (domain_of(&handle).objects != 0)
    violations_->emplace_back("a protection domain was freed while in use");
  else
    domains_.remove_if([&](const domain& each) { return &each == &handle; });
}

void key_table::check_sharing(const domain& owner) {
  if (owner.queue_pairs > 1 && owner.remote_regions != 0)
    violations_->emplace_back("connections share a domain that has a region with remote rights");
}

ibv_mr& key_table::add_region(ibv_pd& owner, std::span<std::byte> bytes, unsigned rights) {
  const std::uint32_t key = freed_keys_.empty() ? new_key() : freed_keys_.back();
  if (!freed_keys_.empty())
    freed_keys_.pop_back();
  region& added = regions_[key >> tag_bits];
  added.pd = &owner;
  added.addr = bytes.data();
  added.length = bytes.size();
  added.lkey = added.rkey = key;
  added.rights = rights;
  pinned_bytes_ += bytes.size();
  ++domain_of(&owner).objects;
  domain_of(&owner).remote_regions += (rights & remote_rights) != 0 ? 1 : 0;
  check_sharing(domain_of(&owner));
  return added;
}

void key_table::remove_region(ibv_mr& handle) {
  const auto& removed = static_cast<region&>(handle);
  if (removed.windows != 0) {
    violations_->emplace_back("a region was deregistered with a window bound to it");
    return;
  }
  if (device_->leaves_keys_alive)
    undead_[removed.rkey] = opened_by({removed.pd}, removed.rkey);
  if (device_->reuses_keys)
    freed_keys_.push_back(removed.rkey);
  pinned_bytes_ -= removed.length;
  --domain_of(removed.pd).objects;
  domain_of(removed.pd).remote_regions -= (removed.rights & remote_rights) != 0 ? 1 : 0;
  regions_.erase(removed.lkey >> tag_bits);
}

ibv_mw& key_table::add_window(ibv_pd& owner) {
  const std::uint32_t key = new_key();
  window& added = windows_[key >> tag_bits];
  added.pd = &owner;
  added.type = IBV_MW_TYPE_2;
  added.rkey = added.range.new_key = key;
  ++domain_of(&owner).objects;
  return added;
}

void key_table::remove_window(ibv_mw& handle) {
  auto& removed = static_cast<window&>(handle);
  if (removed.bound_to != nullptr)
    unbind(removed);
  --domain_of(removed.pd).objects;
  windows_.erase(removed.range.new_key >> tag_bits);
}

void key_table::add_user(const user& queue_pair) {
  ++domain_of(queue_pair.domain).objects;
  ++domain_of(queue_pair.domain).queue_pairs;
  check_sharing(domain_of(queue_pair.domain));
}

void key_table::remove_user(const user& queue_pair) {
  if (std::ranges::any_of(windows_,
                          [&](const auto& entry) { return entry.second.bound_to == &queue_pair; }))
    violations_->emplace_back("a queue pair was destroyed with a window bound to it");
  --domain_of(queue_pair.domain).objects;
  --domain_of(queue_pair.domain).queue_pairs;
}

key_table::verdict key_table::local_access(const user& queue_pair, const ibv_sge& piece,
                                           unsigned rights) {
  const region* found = find_region(piece.lkey);
  if (found == nullptr || found->pd != queue_pair.domain)
    return {nullptr, "the local memory is not registered in the queue pair's domain"};
  if (!lies_within(piece.addr, piece.length, *found))
    return {nullptr, "the local range is out of bounds"};
  if ((found->rights & rights) != rights)
    return {nullptr, "the local memory is registered without the right to write it"};
  return {bytes_at(*found, piece.addr), {}};
}

key_table::opening key_table::opened_by(const user& target, std::uint32_t key) {
  if (const window* opened = find_window(key)) {
    const binding& range = opened->range;
    if (opened->bound_to == &target && range.new_key == key)
      return {opened->pd, bytes_at(*find_region(range.region_key), range.address), range.length,
              range.rights};
  } else if (const region* memory = find_region(key)) {
    return {memory->pd, static_cast<std::byte*>(memory->addr), memory->length, memory->rights};
  }
  const auto found = undead_.find(key);
  return found != undead_.end() ? found->second : opening();
}

key_table::verdict key_table::remote_access(const user& target, std::uint32_t key,
                                            std::uint64_t address, std::uint64_t length,
                                            unsigned right) {
  const opening range = opened_by(target, key);
  const auto start = reinterpret_cast<std::uintptr_t>(range.bytes);
  if (range.domain != target.domain)
    return {nullptr, "the key is not valid on this connection"};
  if ((range.rights & right) == 0)
    return {nullptr, "the key does not allow this direction"};
  if (!lies_within(address, length, start, range.length))
    return {nullptr, "the range is out of bounds"};
  return {range.bytes + (address - start), {}};
}

std::string_view key_table::bind(const user& queue_pair, const binding& request) {
  window* opened = find_window(request.old_key);
  region* memory = find_region(request.region_key);
  if (opened == nullptr || opened->range.new_key != request.old_key)
    return "ibv_mw::rkey is not the window's current key";
  if (opened->bound_to != nullptr)
    return "the window is still bound";
  if (request.new_key == request.old_key || find_window(request.new_key) != opened)
    return "the new key must differ from the old, in its low 8 bits alone";
  if (memory == nullptr || memory->pd != queue_pair.domain || opened->pd != queue_pair.domain)
    return "the region, the window and the queue pair are not in one domain";
  const bool writable = (request.rights & IBV_ACCESS_REMOTE_WRITE) != 0;
  if ((memory->rights & IBV_ACCESS_MW_BIND) == 0 ||
      (writable && (memory->rights & IBV_ACCESS_LOCAL_WRITE) == 0))
    return "the region lacks the rights for this window";
  if (request.length == 0 || !lies_within(request.address, request.length, *memory))
    return "the range is empty, or outside the region";
  opened->range = request;
  opened->bound_to = &queue_pair;
  ++memory->windows;
  return {};
}

void key_table::unbind(window& bound) noexcept {
  bound.bound_to = nullptr;
  --find_region(bound.range.region_key)->windows;
}

std::string_view key_table::invalidate(const user& queue_pair, std::uint32_t key, bool by_peer) {
  window* named = find_window(key);
  if (named == nullptr)
    return "the key is not a window's";
  if (named->range.new_key != key || named->bound_to != &queue_pair)
    return "the key is not valid on this connection";
  if (device_->leaves_keys_alive)
    undead_[key] = opened_by(queue_pair, key);
  unbind(*named);
  if (by_peer)
    named->owes_invalidation = false;
  return {};
}

void key_table::note_bind_posted(std::uint32_t key) {
  if (window* named = find_window(key))
    named->owes_invalidation = true;
}

void key_table::note_invalidation_posted(std::uint32_t key) {
  window* named = find_window(key);
  if (named == nullptr || !std::exchange(named->owes_invalidation, false))
    violations_->push_back(fmt::format("LOCAL_INV of key {:#010x}, which is invalid already", key));
}

bool key_table::is_exposed(std::span<const std::byte> bytes) const noexcept {
  const auto first = reinterpret_cast<std::uintptr_t>(bytes.data());
  const auto overlaps = [&](std::uint64_t address, std::uint64_t length) {
    return std::max(address, first) < std::min(address + length, first + bytes.size());
  };
  const auto by_region = [&](const auto& entry) {
    const region& each = entry.second;
    return (each.rights & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) != 0 &&
           overlaps(reinterpret_cast<std::uintptr_t>(each.addr), each.length);
  };
  const auto by_window = [&](const auto& entry) {
    const window& each = entry.second;
    return each.bound_to != nullptr && overlaps(each.range.address, each.range.length);
  };
  return std::ranges::any_of(regions_, by_region) || std::ranges::any_of(windows_, by_window);
}

census key_table::count() const noexcept {
  census found{.domains = domains_.size(), .regions = regions_.size(), .windows = windows_.size()};
  for (const domain& each : domains_)
    found.open_keys += each.remote_regions;
  for (const auto& [index, each] : windows_)
    found.open_keys += each.bound_to != nullptr ? 1 : 0;
  return found;
}

} // namespace rpcrdma::sim
