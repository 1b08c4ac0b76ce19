// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace nfs3 {
namespace {

struct known_status {
  std::uint32_t number;
  const char* name;
  int like; ///< The errno that means the same, or 0.
  const char* cause;
};

constexpr std::uint32_t status_jukebox = 10008; // NFSv4 calls it DELAY.
constexpr const char* state_is_lost =
    "the server has restarted, or has dropped this client's state";
constexpr const char* past_session_limit = "a message is longer than the session allows";

constexpr auto known_statuses = std::to_array<known_status>({
    {1, "PERM", EPERM,
     "the export may take only reserved source ports, which need root or its option insecure, or "
     "this user is not the owner"},
    {2, "NOENT", ENOENT,
     "the path does not exist on the server, or is not exported to this client"},
    {5, "IO", EIO, "the server's storage has failed"},
    {6, "NXIO", ENXIO, "the server's storage is missing"},
    {13, "ACCES", EACCES,
     "this user lacks the permission; root counts as nobody unless the export has no_root_squash"},
    {17, "EXIST", EEXIST, "the name is taken"},
    {18, "XDEV", EXDEV, "the names are on different file systems"},
    {19, "NODEV", ENODEV, "the server's storage is missing"},
    {20, "NOTDIR", ENOTDIR, "a part of the path is not a directory"},
    {21, "ISDIR", EISDIR, "it is a directory"},
    {22, "INVAL", EINVAL, "the server does not take these arguments for this kind of file"},
    {27, "FBIG", EFBIG, "the file would be larger than the server allows"},
    {28, "NOSPC", ENOSPC, "the server's file system is full"},
    {30, "ROFS", EROFS, "the export or its file system is read-only"},
    {31, "MLINK", EMLINK, "the file or directory has too many links"},
    {63, "NAMETOOLONG", ENAMETOOLONG, "a name in the path is too long"},
    {66, "NOTEMPTY", ENOTEMPTY, "the directory still has files in it"},
    {69, "DQUOT", EDQUOT, "this user's quota on the server is spent"},
    {70, "STALE", ESTALE, "the file was removed, or its export was withdrawn"},
    {10001, "BADHANDLE", 0,
     "the handle is another server's: MOUNT and NFS may be answered by different ones"},
    {10004, "NOTSUPP", EOPNOTSUPP, "the server does not have this operation"},
    {10006, "SERVERFAULT", 0, "the server has failed, and its log may say why"},
    {status_jukebox, "JUKEBOX", 0,
     "the server is busy, or is recalling the file from another client or from slow storage"},
    {10011, "EXPIRED", 0, state_is_lost},
    {10012, "LOCKED", 0, "another client has locked the file"},
    {10013, "GRACE", 0, "the server has just started, and is in its grace period"},
    {10015, "SHARE_DENIED", 0, "another client has the file open, and denies this access"},
    {10016, "WRONGSEC", 0, "the export does not take AUTH_SYS, and may want Kerberos"},
    {10018, "RESOURCE", 0, "the server is short of memory"},
    {10019, "MOVED", 0, "the file system is on another server"},
    {10021, "MINOR_VERS_MISMATCH", 0, "the server does not have this minor version"},
    {10022, "STALE_CLIENTID", 0, state_is_lost},
    {10023, "STALE_STATEID", 0, state_is_lost},
    {10025, "BAD_STATEID", 0, state_is_lost},
    {10029, "SYMLINK", 0, "the path has a symbolic link in it: give its target instead"},
    {10036, "BADXDR", 0, "the server could not decode the call"},
    {10047, "ADMIN_REVOKED", 0, state_is_lost},
    {10052, "BADSESSION", 0, state_is_lost},
    {10053, "BADSLOT", 0, "the server has taken session slots back"},
    {10063, "SEQ_MISORDERED", 0, "the server has lost count of the calls in a session slot"},
    {10065, "REQ_TOO_BIG", 0, past_session_limit},
    {10066, "REP_TOO_BIG", 0, past_session_limit},
    {10078, "DEADSESSION", 0, state_is_lost},
});

const known_status* find_status(std::uint32_t status) {
  const auto* found = std::ranges::find(known_statuses, status, &known_status::number);
  return found == known_statuses.end() ? nullptr : found;
}

std::string status_text(std::uint32_t status) {
  if (status == status_jukebox)
    return "the server stays busy";
  const known_status* known = find_status(status);
  if (known == nullptr)
    return fmt::format("NFS error {}", status);
  return known->like != 0 ? std::generic_category().message(known->like) : known->cause;
}

} // namespace

status_error::status_error(const std::string& subject, std::uint32_t why)
    : std::runtime_error(subject + ": " + status_text(why)), status(why) {}

std::string explain_status(std::uint32_t version, std::uint32_t status) {
  const known_status* known = find_status(status);
  if (known == nullptr)
    return fmt::format("NFSv{} error {}", version, status);
  std::string_view name = known->name;
  if (version == 4 && status == status_jukebox)
    name = "DELAY";
  else if (version == 4 && known->like == EACCES)
    name = "ACCESS";
  return fmt::format("NFS{}ERR_{} ({})", version, name, known->cause);
}

} // namespace nfs3
