// SPDX-License-Identifier: BSD-3-Clause

// NFS version 2 (RFC 1094). What may be placed is in RFC 8267, section 4.

#include "nfs/protocol.hpp"

namespace rpcrdma::nfs::v2 {
namespace {

constexpr std::uint16_t max_path = 1024;

constexpr shape handle = words(8);
constexpr shape name = opaque(255);
constexpr shape where = handle + name;
constexpr shape fattr = words(17);
constexpr shape sattr = words(8);
constexpr shape entries = as_asked(list(word + name + word));

// clang-format off
constexpr auto procedures = std::to_array<operation>({
  { 0 /* NULL */,       nothing,                           nothing},
  { 1 /* GETATTR */,    handle,                            on_success(fattr)},
  { 2 /* SETATTR */,    handle + sattr,                    on_success(fattr)},
  { 3 /* ROOT */,       nothing,                           nothing},
  { 4 /* LOOKUP */,     where,                             on_success(handle + fattr)},
  { 5 /* READLINK */,   handle + expect_result(max_path),  either(placeable, absent_result)},
  { 6 /* READ */,       handle + word + read_count + word, either(fattr + placeable, absent_result)},
  { 7 /* WRITECACHE */, nothing,                           nothing},
  { 8 /* WRITE */,      handle + words(3) + placeable,     on_success(fattr)},
  { 9 /* CREATE */,     where + sattr,                     on_success(handle + fattr)},
  {10 /* REMOVE */,     where,                             status},
  {11 /* RENAME */,     where + where,                     status},
  {12 /* LINK */,       handle + where,                    status},
  {13 /* SYMLINK */,    where + placeable + sattr,         status},
  {14 /* MKDIR */,      where + sattr,                     on_success(handle + fattr)},
  {15 /* RMDIR */,      where,                             status},
  {16 /* READDIR */,    handle + word + reply_count(),     on_success(entries + word)},
  {17 /* STATFS */,     handle,                            on_success(words(5))},
});
// clang-format on
static_assert(is_consecutive(procedures));

} // namespace

const operation* find_procedure(std::uint32_t number) noexcept {
  return find_in(procedures, number);
}

} // namespace rpcrdma::nfs::v2
