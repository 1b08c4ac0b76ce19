// SPDX-License-Identifier: BSD-3-Clause

// NFS version 3 (RFC 1813). What may be placed is in RFC 8267, section 4.

#include "nfs/protocol.hpp"

namespace rpcrdma::nfs::v3 {
namespace {

constexpr shape handle = opaque(64);
constexpr shape name = opaque();
constexpr shape where = handle + name;
constexpr shape verifier = words(2);
constexpr shape cookie = hyper + verifier;
constexpr shape time = words(2);

constexpr shape fattr = words(21);
constexpr shape post_op = optional(fattr);
constexpr shape wcc = optional(hyper + time + time) + post_op;
constexpr shape set_time = choice(when(2 /* SET_TO_CLIENT_TIME */, time), otherwise(nothing));
constexpr shape sattr =
    optional(word) + optional(word) + optional(word) + optional(hyper) + set_time + set_time;

constexpr shape create_how =
    choice(when({0, 1} /* UNCHECKED, GUARDED */, sattr), when(2 /* EXCLUSIVE */, verifier));
constexpr shape node = choice(when({3, 4} /* NF3BLK, NF3CHR */, sattr + words(2)),
                              when({6, 7} /* NF3SOCK, NF3FIFO */, sattr), otherwise(nothing));
constexpr shape created = either(optional(handle) + post_op + wcc, wcc);

constexpr shape entry = hyper + name + hyper;
constexpr shape entry_plus = entry + post_op + optional(handle);
consteval shape directory(const shape& each) {
  return either(post_op + verifier + as_asked(list(each)) + word, post_op);
}

// clang-format off
constexpr auto procedures = std::to_array<operation>({
  { 0 /* NULL */,        nothing,                                nothing},
  { 1 /* GETATTR */,     handle,                                 on_success(fattr)},
  { 2 /* SETATTR */,     handle + sattr + optional(time),        status + wcc},
  { 3 /* LOOKUP */,      where,                                  either(handle + post_op + post_op,
                                                                        post_op)},
  { 4 /* ACCESS */,      handle + word,                          either(post_op + word, post_op)},
  { 5 /* READLINK */,    handle + expect_result(max_link_text),  either(post_op + placeable,
                                                                        absent_result + post_op)},
  { 6 /* READ */,        handle + hyper + read_count,            either(post_op + words(2) + placeable,
                                                                        absent_result + post_op)},
  { 7 /* WRITE */,       handle + hyper + words(2) + placeable,  either(wcc + words(2) + verifier, wcc)},
  { 8 /* CREATE */,      where + create_how,                     created},
  { 9 /* MKDIR */,       where + sattr,                          created},
  {10 /* SYMLINK */,     where + sattr + placeable,              created},
  {11 /* MKNOD */,       where + node,                           created},
  {12 /* REMOVE */,      where,                                  status + wcc},
  {13 /* RMDIR */,       where,                                  status + wcc},
  {14 /* RENAME */,      where + where,                          status + wcc + wcc},
  {15 /* LINK */,        handle + where,                         status + post_op + wcc},
  {16 /* READDIR */,     handle + cookie + reply_count(),        directory(entry)},
  {17 /* READDIRPLUS */, handle + cookie + word + reply_count(), directory(entry_plus)},
  {18 /* FSSTAT */,      handle,                                 either(post_op + words(13), post_op)},
  {19 /* FSINFO */,      handle,                                 either(post_op + words(12), post_op)},
  {20 /* PATHCONF */,    handle,                                 either(post_op + words(6), post_op)},
  {21 /* COMMIT */,      handle + hyper + word,                  either(wcc + verifier, wcc)},
});
// clang-format on
static_assert(is_consecutive(procedures));

} // namespace

const operation* find_procedure(std::uint32_t number) noexcept {
  return find_in(procedures, number);
}

} // namespace rpcrdma::nfs::v3
