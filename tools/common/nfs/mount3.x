/* SPDX-License-Identifier: BSD-3-Clause */

/* MOUNT version 3, with the names of RFC 1813, appendix I. */

const MNTPATHLEN = 1024;
const MNTNAMLEN = 255;
const FHSIZE3 = 64;

typedef opaque fhandle3<FHSIZE3>;
typedef string dirpath<MNTPATHLEN>;
/* The RFC calls this type `name`, which would claim that word in every program. */
typedef string mountname<MNTNAMLEN>;

/* The RFC sets no bound. With one, a peer's count cannot size an allocation. */
const MNTMAXFLAVORS = 256;

enum mountstat3 {
  MNT3_OK = 0,
  MNT3ERR_PERM = 1,
  MNT3ERR_NOENT = 2,
  MNT3ERR_IO = 5,
  MNT3ERR_ACCES = 13,
  MNT3ERR_NOTDIR = 20,
  MNT3ERR_INVAL = 22,
  MNT3ERR_NAMETOOLONG = 63,
  MNT3ERR_NOTSUPP = 10004,
  MNT3ERR_SERVERFAULT = 10006
};

struct mountres3_ok {
  fhandle3 fhandle;
  int auth_flavors<MNTMAXFLAVORS>;
};

union mountres3 switch (mountstat3 fhs_status) {
case MNT3_OK:
  mountres3_ok mountinfo;
default:
  void;
};

typedef struct mountbody *mountlist;

struct mountbody {
  mountname ml_hostname;
  dirpath ml_directory;
  mountlist ml_next;
};

typedef struct groupnode *groups;

struct groupnode {
  mountname gr_name;
  groups gr_next;
};

typedef struct exportnode *exports;

struct exportnode {
  dirpath ex_dir;
  groups ex_groups;
  exports ex_next;
};

program MOUNT_PROGRAM {
  version MOUNT_V3 {
    void MOUNTPROC3_NULL(void) = 0;
    mountres3 MOUNTPROC3_MNT(dirpath) = 1;
    mountlist MOUNTPROC3_DUMP(void) = 2;
    void MOUNTPROC3_UMNT(dirpath) = 3;
    void MOUNTPROC3_UMNTALL(void) = 4;
    exports MOUNTPROC3_EXPORT(void) = 5;
  } = 3;
} = 100005;
