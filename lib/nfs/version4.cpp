// SPDX-License-Identifier: BSD-3-Clause

// NFS versions 4.0, 4.1 and 4.2 (RFC 7531, 5662 and 7863), with extended attributes (RFC 8276) and
// the delegations and attributes of RFC 9754. What may be placed is in RFC 8267, section 6.1.

#include "nfs/protocol.hpp"

namespace rpcrdma::nfs::v4 {
namespace {

// Where the XDR has no limit and the call sets none, these are far past what servers send, and
// still leave an ordinary reply inline.
constexpr shape text = opaque(1024); // NFS4_OPAQUE_LIMIT, here for owners and other names too.
constexpr shape bitmap = array(8, word);
constexpr shape oid = opaque(32);
constexpr shape security_label = words(2) + opaque(4096);
constexpr shape layout_types = array(16, word);
constexpr std::uint32_t max_security_flavors = 32;

// A hole of 40 bytes or more saves what it costs to describe it and to start the data again. This
// is for the first segment, and for holes that the ends of the range cut short.
constexpr std::uint16_t read_plus_overhead = 128;

constexpr shape handle = opaque(128);
constexpr shape name = opaque();
constexpr shape verifier = words(2);
constexpr shape cookie = hyper + verifier;
constexpr shape time = words(3);
constexpr shape range = hyper + hyper;
constexpr shape clientid = hyper;
constexpr shape sessionid = words(4);
constexpr shape stateid = words(4);
constexpr shape seqid = word;
constexpr shape owner = clientid + text;
constexpr shape change_info = words(5);
constexpr shape fattr = bitmap + opaque();
constexpr shape netaddr = text + text;

constexpr shape create_type =
    choice(when(5 /* NF4LNK */, placeable), when({3, 4} /* NF4BLK, NF4CHR */, words(2)),
           otherwise(nothing));
constexpr shape directory = verifier + as_asked(list(hyper + name + fattr)) + word;
constexpr shape secinfo = array(
    max_security_flavors, choice(when(6 /* RPCSEC_GSS */, oid + words(2)), otherwise(nothing)));

// Opens, locks and delegations.

constexpr shape create_how =
    choice(when({0, 1} /* UNCHECKED4, GUARDED4 */, fattr), when(2 /* EXCLUSIVE4 */, verifier),
           when(3 /* EXCLUSIVE4_1 */, verifier + fattr));
constexpr shape open_how = choice(when(1 /* OPEN4_CREATE */, create_how), otherwise(nothing));
constexpr shape claim =
    choice(when({0, 3} /* CLAIM_NULL, _DELEGATE_PREV */, name), when(1 /* CLAIM_PREVIOUS */, word),
           when(2 /* CLAIM_DELEGATE_CUR */, stateid + name),
           when({4, 6} /* CLAIM_FH, _DELEG_PREV_FH */, nothing),
           when(5 /* CLAIM_DELEG_CUR_FH */, stateid));
constexpr shape ace = words(3) + text;
constexpr shape space_limit = word + hyper;
constexpr shape why_none =
    choice(when({1, 2} /* WND4_CONTENTION, _RESOURCE */, word), otherwise(nothing));
constexpr shape delegation =
    choice(when(0 /* OPEN_DELEGATE_NONE */, nothing),
           when({1, 4} /* _READ, _READ_ATTRS_DELEG */, stateid + word + ace),
           when({2, 5} /* _WRITE, _WRITE_ATTRS_DELEG */, stateid + word + space_limit + ace),
           when(3 /* _NONE_EXT */, why_none));
constexpr shape directory_delegation =
    choice(when(0 /* GDD4_OK */, verifier + stateid + bitmap + bitmap + bitmap),
           when(1 /* GDD4_UNAVAIL */, word));
constexpr shape locker = choice(when(0 /* a known lock owner */, stateid + seqid),
                                otherwise(seqid + stateid + seqid + owner));
constexpr shape denial = range + word + owner;

// Clients and sessions.

constexpr shape gss_handle = opaque(wire::max_auth_size);
constexpr shape callback_security = array(choice(
    when(0 /* AUTH_NONE */, nothing), when(1 /* AUTH_SYS */, word + name + words(2) + array(word)),
    when(6 /* RPCSEC_GSS */, word + gss_handle + gss_handle)));
constexpr shape protected_operations = bitmap + bitmap;
consteval shape protection(const shape& ssv) {
  return choice(when(0 /* SP4_NONE */, nothing), when(1 /* SP4_MACH_CRED */, protected_operations),
                when(2 /* SP4_SSV */, protected_operations + ssv));
}
constexpr shape protection_asked =
    protection(array(oid) + array(oid) + word + reply_count(gss_handle.longest));
constexpr shape protection_given = protection(words(4) + as_asked(array(gss_handle)));
constexpr shape implementation = array(1, text + text + time);
constexpr shape channel = words(6) + array(1, word);

// pNFS.

constexpr shape deviceid = words(4);
constexpr shape typed_body = word + opaque(); // A layout type, and what only that type defines.
constexpr shape layouts = as_asked(array(range + word + typed_body));
constexpr shape layout_return =
    choice(when(1 /* LAYOUTRETURN4_FILE */, range + stateid + opaque()), otherwise(nothing));

// Copies and sparse files.

constexpr shape location =
    choice(when({1, 2} /* NL4_NAME, NL4_URL */, name), when(3 /* NL4_NETADDR */, netaddr));
constexpr shape write_response = array(1, stateid) + hyper + word + verifier;
constexpr shape data_block = words(11) + opaque();
constexpr shape contents =
    as_asked(array(choice(when(0 /* NFS4_CONTENT_DATA */, hyper + opaque()),
                          when(1 /* NFS4_CONTENT_HOLE */, range), otherwise(nothing))));

// The errors that carry data.
constexpr std::uint16_t err_toosmall = 10005;
constexpr std::uint16_t err_denied = 10010;
constexpr std::uint16_t err_clid_inuse = 10017;
constexpr std::uint16_t err_layouttrylater = 10058;
constexpr std::uint16_t err_offload_no_reqs = 10094;

// Linux servers write the text of READLINK to the wrong place in a Write chunk, and take a chunk
// for READ_PLUS, which is not eligible. So those two avoid chunks.
//
// clang-format off
constexpr auto operations = std::to_array<operation>({
  { 3 /* ACCESS */,               word, on_success(words(2))},
  { 4 /* CLOSE */,                seqid + stateid, on_success(stateid)},
  { 5 /* COMMIT */,               hyper + word, on_success(verifier)},
  { 6 /* CREATE */,               create_type + name + fattr, on_success(change_info + bitmap)},
  { 7 /* DELEGPURGE */,           clientid, status},
  { 8 /* DELEGRETURN */,          stateid, status},
  { 9 /* GETATTR */,              attribute_request, on_success(as_asked(fattr))},
  {10 /* GETFH */,                nothing, on_success(handle)},
  {11 /* LINK */,                 name, on_success(change_info)},
  {12 /* LOCK */,                 words(2) + range + locker,
                                  on_success_or(stateid, err_denied, denial)},
  {13 /* LOCKT */,                word + range + owner, on_success_or(nothing, err_denied, denial)},
  {14 /* LOCKU */,                word + seqid + stateid + range, on_success(stateid)},
  {15 /* LOOKUP */,               name, status},
  {16 /* LOOKUPP */,              nothing, status},
  {17 /* NVERIFY */,              fattr, status},
  {18 /* OPEN */,                 seqid + words(2) + owner + open_how + claim,
                                  on_success(stateid + change_info + word + bitmap + delegation)},
  {19 /* OPENATTR */,             word, status},
  {20 /* OPEN_CONFIRM */,         stateid + seqid, on_success(stateid)},
  {21 /* OPEN_DOWNGRADE */,       stateid + seqid + words(2), on_success(stateid)},
  {22 /* PUTFH */,                handle, status},
  {23 /* PUTPUBFH */,             nothing, status},
  {24 /* PUTROOTFH */,            nothing, status},
  {25 /* READ */,                 stateid + hyper + read_count,
                                  either(word + placeable, absent_result)},
  {26 /* READDIR */,              cookie + word + reply_count() + bitmap, on_success(directory)},
  {27 /* READLINK */,             expect_result(max_link_text) + avoid_chunks,
                                  either(placeable, absent_result)},
  {28 /* REMOVE */,               name, on_success(change_info)},
  {29 /* RENAME */,               name + name, on_success(change_info + change_info)},
  {30 /* RENEW */,                clientid, status},
  {31 /* RESTOREFH */,            nothing, status},
  {32 /* SAVEFH */,               nothing, status},
  {33 /* SECINFO */,              name, on_success(secinfo)},
  {34 /* SETATTR */,              stateid + fattr, status + bitmap},
  {35 /* SETCLIENTID */,          verifier + text + word + netaddr + word,
                                  on_success_or(clientid + verifier, err_clid_inuse, netaddr)},
  {36 /* SETCLIENTID_CONFIRM */,  clientid + verifier, status},
  {37 /* VERIFY */,               fattr, status},
  {38 /* WRITE */,                stateid + hyper + word + placeable,
                                  on_success(words(2) + verifier)},
  {39 /* RELEASE_LOCKOWNER */,    owner, status},

  {40 /* BACKCHANNEL_CTL */,      word + callback_security, status},
  {41 /* BIND_CONN_TO_SESSION */, sessionid + words(2), on_success(sessionid + words(2))},
  {42 /* EXCHANGE_ID */,          verifier + text + word + protection_asked + implementation,
                                  on_success(clientid + seqid + word + protection_given +
                                             hyper + text + text + implementation)},
  {43 /* CREATE_SESSION */,       clientid + seqid + word + channel + channel + word +
                                  callback_security,
                                  on_success(sessionid + seqid + word + channel + channel)},
  {44 /* DESTROY_SESSION */,      sessionid, status},
  {45 /* FREE_STATEID */,         stateid, status},
  {46 /* GET_DIR_DELEGATION */,   word + bitmap + time + time + bitmap + bitmap,
                                  on_success(directory_delegation)},
  {47 /* GETDEVICEINFO */,        deviceid + word + reply_count() + bitmap,
                                  on_success_or(as_asked(typed_body) + bitmap, err_toosmall, word)},
  {48 /* GETDEVICELIST */,        word + reply_count(deviceid.longest) + cookie,
                                  on_success(cookie + as_asked(array(deviceid)) + word)},
  {49 /* LAYOUTCOMMIT */,         range + word + stateid + optional(hyper) + optional(time) +
                                  typed_body,
                                  on_success(optional(hyper))},
  {50 /* LAYOUTGET */,            words(3) + range + hyper + stateid + reply_count(),
                                  on_success_or(word + stateid + layouts, err_layouttrylater, word)},
  {51 /* LAYOUTRETURN */,         words(3) + layout_return, on_success(optional(stateid))},
  {52 /* SECINFO_NO_NAME */,      word, on_success(secinfo)},
  {53 /* SEQUENCE */,             sessionid + words(4), on_success(sessionid + words(5))},
  {54 /* SET_SSV */,              opaque() + opaque(), on_success(text)},
  {55 /* TEST_STATEID */,         array(stateid + add_to_reply(status.longest)),
                                  on_success(as_asked(array(status)))},
  {56 /* WANT_DELEGATION */,      word + claim, on_success(delegation)},
  {57 /* DESTROY_CLIENTID */,     clientid, status},
  {58 /* RECLAIM_COMPLETE */,     word, status},

  {59 /* ALLOCATE */,             stateid + range, status},
  {60 /* COPY */,                 stateid + stateid + hyper + range + words(2) + array(location),
                                  on_success_or(write_response + words(2),
                                                err_offload_no_reqs, words(2))},
  {61 /* COPY_NOTIFY */,          stateid + location, on_success(time + stateid + array(location))},
  {62 /* DEALLOCATE */,           stateid + range, status},
  {63 /* IO_ADVISE */,            stateid + range + bitmap, on_success(bitmap)},
  {64 /* LAYOUTERROR */,          range + stateid + array(deviceid + words(2)), status},
  {65 /* LAYOUTSTATS */,          range + stateid + words(8) + deviceid + typed_body, status},
  {66 /* OFFLOAD_CANCEL */,       stateid, status},
  {67 /* OFFLOAD_STATUS */,       stateid, on_success(hyper + array(1, status))},
  {68 /* READ_PLUS */,            stateid + hyper + reply_count() +
                                  add_to_reply(read_plus_overhead) + avoid_chunks,
                                  on_success(word + contents)},
  {69 /* SEEK */,                 stateid + hyper + word, on_success(word + hyper)},
  {70 /* WRITE_SAME */,           stateid + word + data_block, on_success(write_response)},
  {71 /* CLONE */,                stateid + stateid + hyper + range, status},

  {72 /* GETXATTR */,             name, on_success(opaque())},
  {73 /* SETXATTR */,             word + name + opaque(), on_success(change_info)},
  {74 /* LISTXATTRS */,           hyper + reply_count(),
                                  on_success(hyper + as_asked(array(name)) + word)},
  {75 /* REMOVEXATTR */,          name, on_success(change_info)},
});
// clang-format on
static_assert(is_consecutive(operations));

constexpr operation illegal{10044, nothing, status};

/// The longest value of each attribute, or 0 if there is none.
constexpr auto attribute_sizes = []() consteval {
  std::array<std::uint32_t, 87> sizes{};
  const auto are = [&](const shape& type, std::initializer_list<std::size_t> numbers) {
    for (const std::size_t number : numbers)
      sizes.at(number) = type.longest;
  };
  are(word, {1,  2,  5,  6,  7,  9,  10, 11, 13, 14, 15, 16, 17, 18, 25,
             26, 28, 29, 33, 34, 35, 46, 65, 66, 76, 77, 79, 82, 83});
  are(hyper,
      {3, 4, 20, 21, 22, 23, 27, 30, 31, 38, 39, 40, 41, 42, 43, 44, 45, 55, 73, 74, 78, 81});
  are(time, {47, 49, 50, 51, 52, 53, 56, 57, 84, 85});
  are(bitmap, {0, 75});                                  // supported_attrs, suppattr_exclcreat
  are(hyper + hyper, {8, 60});                           // fsid, change_policy
  are(handle, {19});                                     // filehandle
  are(text, {32, 36, 37});                               // mimetype, owner, owner_group
  are(word + time, {48, 54});                            // time_access_set, time_modify_set
  are(words(2) + text + text + word + time, {61});       // fs_status
  are(layout_types, {62, 64});                           // fs_layout_types, layout_types
  are(array(8, word + bitmap + opaque(64)), {68});       // mdsthreshold
  are(hyper + array(1, time), {69, 71});                 // retention_get, retentevt_get
  are(word + array(1, hyper), {70, 72});                 // retention_set, retentevt_set
  are(security_label, {80});                             // sec_label
  are(bitmap + bitmap + bitmap + bitmap + bitmap, {86}); // open_arguments
  // That leaves acl, fs_locations, dacl, sacl, layout_hint and fs_locations_info.
  return sizes;
}();

} // namespace

const operation* find_operation(std::uint32_t number) noexcept {
  return number == illegal.number ? &illegal : find_in(operations, number);
}

std::optional<std::uint32_t> longest_attribute(std::uint64_t number) noexcept {
  if (number >= attribute_sizes.size() || attribute_sizes[number] == 0)
    return std::nullopt;
  return attribute_sizes[number];
}

} // namespace rpcrdma::nfs::v4
