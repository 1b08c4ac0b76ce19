/* SPDX-License-Identifier: BSD-3-Clause */

/* The NFS version 3 of the examples, as a union of calls and a union of replies. */

%#include <nfs3.h>

union args3 switch (unsigned number) {
case NFSPROC3_NULL: void;
case NFSPROC3_GETATTR: GETATTR3args getattr;
case NFSPROC3_SETATTR: SETATTR3args setattr;
case NFSPROC3_LOOKUP: LOOKUP3args lookup;
case NFSPROC3_ACCESS: ACCESS3args access;
case NFSPROC3_READLINK: READLINK3args readlink;
case NFSPROC3_READ: READ3args read;
case NFSPROC3_WRITE: WRITE3args write;
case NFSPROC3_CREATE: CREATE3args create;
case NFSPROC3_MKDIR: MKDIR3args mkdir;
case NFSPROC3_SYMLINK: SYMLINK3args symlink;
case NFSPROC3_MKNOD: MKNOD3args mknod;
case NFSPROC3_REMOVE: REMOVE3args remove;
case NFSPROC3_RMDIR: RMDIR3args rmdir;
case NFSPROC3_RENAME: RENAME3args rename;
case NFSPROC3_LINK: LINK3args link;
case NFSPROC3_READDIR: READDIR3args readdir;
case NFSPROC3_READDIRPLUS: READDIRPLUS3args readdirplus;
case NFSPROC3_FSSTAT: FSSTAT3args fsstat;
case NFSPROC3_FSINFO: FSINFO3args fsinfo;
case NFSPROC3_PATHCONF: PATHCONF3args pathconf;
case NFSPROC3_COMMIT: COMMIT3args commit;
};

union res3 switch (unsigned number) {
case NFSPROC3_NULL: void;
case NFSPROC3_GETATTR: GETATTR3res getattr;
case NFSPROC3_SETATTR: SETATTR3res setattr;
case NFSPROC3_LOOKUP: LOOKUP3res lookup;
case NFSPROC3_ACCESS: ACCESS3res access;
case NFSPROC3_READLINK: READLINK3res readlink;
case NFSPROC3_READ: READ3res read;
case NFSPROC3_WRITE: WRITE3res write;
case NFSPROC3_CREATE: CREATE3res create;
case NFSPROC3_MKDIR: MKDIR3res mkdir;
case NFSPROC3_SYMLINK: SYMLINK3res symlink;
case NFSPROC3_MKNOD: MKNOD3res mknod;
case NFSPROC3_REMOVE: REMOVE3res remove;
case NFSPROC3_RMDIR: RMDIR3res rmdir;
case NFSPROC3_RENAME: RENAME3res rename;
case NFSPROC3_LINK: LINK3res link;
case NFSPROC3_READDIR: READDIR3res readdir;
case NFSPROC3_READDIRPLUS: READDIRPLUS3res readdirplus;
case NFSPROC3_FSSTAT: FSSTAT3res fsstat;
case NFSPROC3_FSINFO: FSINFO3res fsinfo;
case NFSPROC3_PATHCONF: PATHCONF3res pathconf;
case NFSPROC3_COMMIT: COMMIT3res commit;
};
