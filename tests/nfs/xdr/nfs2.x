/* SPDX-License-Identifier: BSD-3-Clause */

/* NFS version 2, from the field lists of RFC 1094, as a union of calls and a union of replies. */

typedef opaque handle2[32];
typedef string name2<255>;
typedef opaque path2<1024>;
typedef opaque data2<8192>;

struct time2 { unsigned seconds; unsigned useconds; };
struct fattr2 {
  unsigned type; unsigned mode; unsigned nlink; unsigned uid; unsigned gid; unsigned size;
  unsigned blocksize; unsigned rdev; unsigned blocks; unsigned fsid; unsigned fileid;
  time2 atime; time2 mtime; time2 ctime;
};
struct sattr2 { unsigned mode; unsigned uid; unsigned gid; unsigned size; time2 atime; time2 mtime; };
struct where2 { handle2 dir; name2 name; };

struct setattr_args2 { handle2 file; sattr2 attributes; };
struct read_args2 { handle2 file; unsigned offset; unsigned count; unsigned totalcount; };
struct write_args2 {
  handle2 file; unsigned beginoffset; unsigned offset; unsigned totalcount; data2 data;
};
struct create_args2 { where2 where; sattr2 attributes; };
struct rename_args2 { where2 from; where2 to; };
struct link_args2 { handle2 from; where2 to; };
struct symlink_args2 { where2 from; path2 to; sattr2 attributes; };
struct readdir_args2 { handle2 dir; opaque cookie[4]; unsigned count; };

struct found2 { handle2 file; fattr2 attributes; };
struct read_ok2 { fattr2 attributes; data2 data; };
struct entry2 { unsigned fileid; name2 name; opaque cookie[4]; entry2 *next; };
struct readdir_ok2 { entry2 *entries; bool eof; };
struct statfs_ok2 { unsigned tsize; unsigned bsize; unsigned blocks; unsigned bfree; unsigned bavail; };

union attr_res2 switch (unsigned status) { case 0: fattr2 ok; default: void; };
union found_res2 switch (unsigned status) { case 0: found2 ok; default: void; };
union readlink_res2 switch (unsigned status) { case 0: path2 ok; default: void; };
union read_res2 switch (unsigned status) { case 0: read_ok2 ok; default: void; };
union readdir_res2 switch (unsigned status) { case 0: readdir_ok2 ok; default: void; };
union statfs_res2 switch (unsigned status) { case 0: statfs_ok2 ok; default: void; };

enum procedure2 {
  V2_NULL, V2_GETATTR, V2_SETATTR, V2_ROOT, V2_LOOKUP, V2_READLINK, V2_READ, V2_WRITECACHE,
  V2_WRITE, V2_CREATE, V2_REMOVE, V2_RENAME, V2_LINK, V2_SYMLINK, V2_MKDIR, V2_RMDIR, V2_READDIR,
  V2_STATFS
};

union args2 switch (procedure2 number) {
case V2_NULL: case V2_ROOT: case V2_WRITECACHE: void;
case V2_GETATTR: case V2_READLINK: case V2_STATFS: handle2 file;
case V2_SETATTR: setattr_args2 setattr;
case V2_LOOKUP: case V2_REMOVE: case V2_RMDIR: where2 where;
case V2_READ: read_args2 read;
case V2_WRITE: write_args2 write;
case V2_CREATE: case V2_MKDIR: create_args2 create;
case V2_RENAME: rename_args2 rename;
case V2_LINK: link_args2 link;
case V2_SYMLINK: symlink_args2 symlink;
case V2_READDIR: readdir_args2 readdir;
};

union res2 switch (procedure2 number) {
case V2_NULL: case V2_ROOT: case V2_WRITECACHE: void;
case V2_GETATTR: case V2_SETATTR: case V2_WRITE: attr_res2 attributes;
case V2_LOOKUP: case V2_CREATE: case V2_MKDIR: found_res2 found;
case V2_READLINK: readlink_res2 readlink;
case V2_READ: read_res2 read;
case V2_REMOVE: case V2_RENAME: case V2_LINK: case V2_SYMLINK: case V2_RMDIR: unsigned status;
case V2_READDIR: readdir_res2 readdir;
case V2_STATFS: statfs_res2 statfs;
};
