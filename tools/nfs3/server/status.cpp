// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/status.hpp"

#include <utility>

namespace nfs3 {

nfsstat3 status_of(int error_number) noexcept {
  static constexpr std::pair<int, nfsstat3> table[] = {{ENOENT, NFS3ERR_NOENT},
                                                       {EPERM, NFS3ERR_PERM},
                                                       {ENXIO, NFS3ERR_NXIO},
                                                       {EACCES, NFS3ERR_ACCES},
                                                       {ETXTBSY, NFS3ERR_ACCES},
                                                       {EBUSY, NFS3ERR_ACCES},
                                                       {EEXIST, NFS3ERR_EXIST},
                                                       {EXDEV, NFS3ERR_XDEV},
                                                       {ENODEV, NFS3ERR_NODEV},
                                                       {ENOTDIR, NFS3ERR_NOTDIR},
                                                       {EISDIR, NFS3ERR_ISDIR},
                                                       {EINVAL, NFS3ERR_INVAL},
                                                       {EFBIG, NFS3ERR_FBIG},
                                                       {ENOSPC, NFS3ERR_NOSPC},
                                                       {EROFS, NFS3ERR_ROFS},
                                                       {EMLINK, NFS3ERR_MLINK},
                                                       {ENAMETOOLONG, NFS3ERR_NAMETOOLONG},
                                                       {ENOTEMPTY, NFS3ERR_NOTEMPTY},
                                                       {EDQUOT, NFS3ERR_DQUOT},
                                                       {ESTALE, NFS3ERR_STALE},
                                                       {EOPNOTSUPP, NFS3ERR_NOTSUPP},
                                                       // These pass: the client tries again later.
                                                       {EAGAIN, NFS3ERR_JUKEBOX},
                                                       {ENOMEM, NFS3ERR_JUKEBOX},
                                                       {EMFILE, NFS3ERR_JUKEBOX},
                                                       {ENFILE, NFS3ERR_JUKEBOX},
                                                       {EINTR, NFS3ERR_JUKEBOX}};
  for (const auto& [number, status] : table)
    if (number == error_number)
      return status;
  return NFS3ERR_IO;
}

} // namespace nfs3
