/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The operations and attributes of NFS version 4, from the field lists of RFC 7863, RFC 8276 and
 * RFC 9754. Where those set no limit on a result, this has the one in docs/nfs-binding.md.
 */

typedef unsigned hyper wide4;
typedef opaque bytes4<>;
typedef opaque text4<1024>;
typedef opaque link4<4096>;
typedef opaque handle4<128>;
typedef opaque oid4<32>;
typedef opaque gss_handle4<400>;
typedef opaque verifier4[8];
typedef opaque session4[16];
typedef opaque device4[16];
typedef unsigned bitmap4<8>;

struct time4 { hyper seconds; unsigned nseconds; };
struct stateid4 { unsigned seqid; opaque other[12]; };
struct owner4 { wide4 clientid; text4 owner; };
struct fattr4 { bitmap4 mask; bytes4 values; };
struct change4 { bool atomic; wide4 before; wide4 after; };
struct netaddr4 { text4 netid; text4 address; };
struct spec4 { unsigned first; unsigned second; };
struct ace4 { unsigned type; unsigned flag; unsigned mask; text4 who; };
struct typed_body4 { unsigned layout_type; bytes4 body; };

/* Attributes. */

struct pair4 { wide4 major_part; wide4 minor_part; };
struct fs_status4 {
  bool absent; unsigned type; text4 source; text4 current; int age; time4 version_time;
};
struct threshold4 { unsigned layout_type; bitmap4 hintset; opaque hintlist<64>; };
struct retention_get4 { wide4 duration; time4 begin<1>; };
struct retention_set4 { bool enable; wide4 duration<1>; };
struct label4 { unsigned lfs; unsigned pi; opaque data<4096>; };
struct open_arguments4 { bitmap4 access; bitmap4 deny; bitmap4 want; bitmap4 claim; bitmap4 mode; };
union settime4 switch (unsigned how) { case 1: time4 time; default: void; };

enum attribute_number4 {
  A_SUPPORTED_ATTRS, A_TYPE, A_FH_EXPIRE_TYPE, A_CHANGE, A_SIZE, A_LINK_SUPPORT, A_SYMLINK_SUPPORT,
  A_NAMED_ATTR, A_FSID, A_UNIQUE_HANDLES, A_LEASE_TIME, A_RDATTR_ERROR, A_ACL, A_ACLSUPPORT,
  A_ARCHIVE, A_CANSETTIME, A_CASE_INSENSITIVE, A_CASE_PRESERVING, A_CHOWN_RESTRICTED, A_FILEHANDLE,
  A_FILEID, A_FILES_AVAIL, A_FILES_FREE, A_FILES_TOTAL, A_FS_LOCATIONS, A_HIDDEN, A_HOMOGENEOUS,
  A_MAXFILESIZE, A_MAXLINK, A_MAXNAME, A_MAXREAD, A_MAXWRITE, A_MIMETYPE, A_MODE, A_NO_TRUNC,
  A_NUMLINKS, A_OWNER, A_OWNER_GROUP, A_QUOTA_AVAIL_HARD, A_QUOTA_AVAIL_SOFT, A_QUOTA_USED,
  A_RAWDEV, A_SPACE_AVAIL, A_SPACE_FREE, A_SPACE_TOTAL, A_SPACE_USED, A_SYSTEM, A_TIME_ACCESS,
  A_TIME_ACCESS_SET, A_TIME_BACKUP, A_TIME_CREATE, A_TIME_DELTA, A_TIME_METADATA, A_TIME_MODIFY,
  A_TIME_MODIFY_SET, A_MOUNTED_ON_FILEID, A_DIR_NOTIF_DELAY, A_DIRENT_NOTIF_DELAY, A_DACL, A_SACL,
  A_CHANGE_POLICY, A_FS_STATUS, A_FS_LAYOUT_TYPES, A_LAYOUT_HINT, A_LAYOUT_TYPES, A_LAYOUT_BLKSIZE,
  A_LAYOUT_ALIGNMENT, A_FS_LOCATIONS_INFO, A_MDSTHRESHOLD, A_RETENTION_GET, A_RETENTION_SET,
  A_RETENTEVT_GET, A_RETENTEVT_SET, A_RETENTION_HOLD, A_MODE_SET_MASKED, A_SUPPATTR_EXCLCREAT,
  A_FS_CHARSET_CAP, A_CLONE_BLKSIZE, A_SPACE_FREED, A_CHANGE_ATTR_TYPE, A_SEC_LABEL, A_MODE_UMASK,
  A_XATTR_SUPPORT, A_OFFLINE, A_TIME_DELEG_ACCESS, A_TIME_DELEG_MODIFY, A_OPEN_ARGUMENTS
};

/* An attribute that has no bound has no arm. */
union attribute4 switch (attribute_number4 number) {
case A_LINK_SUPPORT: case A_SYMLINK_SUPPORT: case A_NAMED_ATTR: case A_UNIQUE_HANDLES:
case A_ARCHIVE: case A_CANSETTIME: case A_CASE_INSENSITIVE: case A_CASE_PRESERVING:
case A_CHOWN_RESTRICTED: case A_HIDDEN: case A_HOMOGENEOUS: case A_NO_TRUNC: case A_SYSTEM:
case A_XATTR_SUPPORT: case A_OFFLINE: bool flag;
case A_TYPE: case A_FH_EXPIRE_TYPE: case A_LEASE_TIME: case A_RDATTR_ERROR: case A_ACLSUPPORT:
case A_MAXLINK: case A_MAXNAME: case A_MODE: case A_NUMLINKS: case A_LAYOUT_BLKSIZE:
case A_LAYOUT_ALIGNMENT: case A_FS_CHARSET_CAP: case A_CLONE_BLKSIZE: case A_CHANGE_ATTR_TYPE:
  unsigned narrow;
case A_CHANGE: case A_SIZE: case A_FILEID: case A_FILES_AVAIL: case A_FILES_FREE:
case A_FILES_TOTAL: case A_MAXFILESIZE: case A_MAXREAD: case A_MAXWRITE: case A_QUOTA_AVAIL_HARD:
case A_QUOTA_AVAIL_SOFT: case A_QUOTA_USED: case A_SPACE_AVAIL: case A_SPACE_FREE:
case A_SPACE_TOTAL: case A_SPACE_USED: case A_MOUNTED_ON_FILEID: case A_RETENTION_HOLD:
case A_SPACE_FREED: wide4 wide;
case A_TIME_ACCESS: case A_TIME_BACKUP: case A_TIME_CREATE: case A_TIME_DELTA: case A_TIME_METADATA:
case A_TIME_MODIFY: case A_DIR_NOTIF_DELAY: case A_DIRENT_NOTIF_DELAY: case A_TIME_DELEG_ACCESS:
case A_TIME_DELEG_MODIFY: time4 time;
case A_SUPPORTED_ATTRS: case A_SUPPATTR_EXCLCREAT: bitmap4 bitmap;
case A_FSID: case A_CHANGE_POLICY: pair4 pair;
case A_FILEHANDLE: handle4 handle;
case A_MIMETYPE: case A_OWNER: case A_OWNER_GROUP: text4 text;
case A_RAWDEV: case A_MODE_SET_MASKED: case A_MODE_UMASK: spec4 two_words;
case A_TIME_ACCESS_SET: case A_TIME_MODIFY_SET: settime4 settime;
case A_FS_STATUS: fs_status4 fs_status;
case A_FS_LAYOUT_TYPES: case A_LAYOUT_TYPES: unsigned layout_types<16>;
case A_MDSTHRESHOLD: threshold4 thresholds<8>;
case A_RETENTION_GET: case A_RETENTEVT_GET: retention_get4 retention_get;
case A_RETENTION_SET: case A_RETENTEVT_SET: retention_set4 retention_set;
case A_SEC_LABEL: label4 label;
case A_OPEN_ARGUMENTS: open_arguments4 open_arguments;
};

/* The arguments of version 4.0. */

union create_type4 switch (unsigned type) {
case 5: link4 linkdata;
case 3: case 4: spec4 devdata;
default: void;
};
struct new_locker4 { unsigned open_seqid; stateid4 open_stateid; unsigned lock_seqid; owner4 owner; };
struct old_locker4 { stateid4 lock_stateid; unsigned lock_seqid; };
union locker4 switch (bool is_new) { case TRUE: new_locker4 fresh; case FALSE: old_locker4 known; };
struct verified_attrs4 { verifier4 verifier; fattr4 attributes; };
union create_how4 switch (unsigned mode) {
case 0: case 1: fattr4 attributes;
case 2: verifier4 verifier;
case 3: verified_attrs4 both;
};
union open_flag4 switch (unsigned type) { case 1: create_how4 how; default: void; };
struct delegate_cur4 { stateid4 stateid; bytes4 file; };
union open_claim4 switch (unsigned claim) {
case 0: bytes4 file;
case 1: unsigned delegate_type;
case 2: delegate_cur4 current;
case 3: bytes4 previous_file;
case 4: void;
case 5: stateid4 stateid;
case 6: void;
};

struct close_args4 { unsigned seqid; stateid4 stateid; };
struct commit_args4 { wide4 offset; unsigned count; };
struct create_args4 { create_type4 type; bytes4 name; fattr4 attributes; };
struct lock_args4 { unsigned type; bool reclaim; wide4 offset; wide4 length; locker4 locker; };
struct lockt_args4 { unsigned type; wide4 offset; wide4 length; owner4 owner; };
struct locku_args4 { unsigned type; unsigned seqid; stateid4 stateid; wide4 offset; wide4 length; };
struct open_args4 {
  unsigned seqid; unsigned access; unsigned deny; owner4 owner; open_flag4 how; open_claim4 claim;
};
struct open_confirm_args4 { stateid4 stateid; unsigned seqid; };
struct open_downgrade_args4 { stateid4 stateid; unsigned seqid; unsigned access; unsigned deny; };
struct read_args4 { stateid4 stateid; wide4 offset; unsigned count; };
struct readdir_args4 {
  wide4 cookie; verifier4 verifier; unsigned dircount; unsigned maxcount; bitmap4 request;
};
struct rename_args4 { bytes4 oldname; bytes4 newname; };
struct setattr_args4 { stateid4 stateid; fattr4 attributes; };
struct setclientid_args4 {
  verifier4 verifier; text4 id; unsigned cb_program; netaddr4 cb_location; unsigned ident;
};
struct confirmation4 { wide4 clientid; verifier4 verifier; };
struct write_args4 { stateid4 stateid; wide4 offset; unsigned stable; bytes4 data; };

/* The arguments of version 4.1. */

struct auth_sys4 { unsigned stamp; string machine<255>; unsigned uid; unsigned gid; unsigned gids<16>; };
struct auth_gss4 { unsigned service; bytes4 from_server; bytes4 from_client; };
union callback_security4 switch (unsigned flavor) {
case 0: void;
case 1: auth_sys4 sys;
case 6: auth_gss4 gss;
};
struct protected_ops4 { bitmap4 must_enforce; bitmap4 must_allow; };
struct ssv_asked4 {
  protected_ops4 ops; oid4 hash_algs<>; oid4 encr_algs<>; unsigned window; unsigned handle_count;
};
union protection_asked4 switch (unsigned how) {
case 0: void;
case 1: protected_ops4 ops;
case 2: ssv_asked4 ssv;
};
struct implementation4 { text4 domain; text4 name; time4 date; };
struct channel4 {
  unsigned headerpadsize; unsigned maxrequestsize; unsigned maxresponsesize;
  unsigned maxresponsesize_cached; unsigned maxoperations; unsigned maxrequests;
  unsigned rdma_ird<1>;
};
union maybe_wide4 switch (bool present) { case TRUE: wide4 value; case FALSE: void; };
union maybe_time4 switch (bool present) { case TRUE: time4 value; case FALSE: void; };
struct returned_file4 { wide4 offset; wide4 length; stateid4 stateid; bytes4 body; };
union returned4 switch (unsigned type) { case 1: returned_file4 file; default: void; };
union want_claim4 switch (unsigned claim) { case 4: case 6: void; case 1: unsigned delegate_type; };

struct backchannel_ctl_args4 { unsigned cb_program; callback_security4 security<>; };
struct binding4 { session4 session; unsigned direction; bool rdma_mode; };
struct exchange_id_args4 {
  verifier4 verifier; text4 ownerid; unsigned flags; protection_asked4 protection;
  implementation4 implementation<1>;
};
struct create_session_args4 {
  wide4 clientid; unsigned sequence; unsigned flags; channel4 fore; channel4 back;
  unsigned cb_program; callback_security4 security<>;
};
struct get_dir_delegation_args4 {
  bool signal_avail; bitmap4 types; time4 child_delay; time4 dir_delay; bitmap4 child_attributes;
  bitmap4 dir_attributes;
};
struct getdeviceinfo_args4 { device4 id; unsigned layout_type; unsigned maxcount; bitmap4 notify; };
struct getdevicelist_args4 {
  unsigned layout_type; unsigned maxdevices; wide4 cookie; verifier4 verifier;
};
struct layoutcommit_args4 {
  wide4 offset; wide4 length; bool reclaim; stateid4 stateid; maybe_wide4 last_write;
  maybe_time4 time_modify; typed_body4 update;
};
struct layoutget_args4 {
  bool signal_avail; unsigned layout_type; unsigned iomode; wide4 offset; wide4 length;
  wide4 minlength; stateid4 stateid; unsigned maxcount;
};
struct layoutreturn_args4 { bool reclaim; unsigned layout_type; unsigned iomode; returned4 what; };
struct sequence_args4 {
  session4 session; unsigned sequenceid; unsigned slot; unsigned highest_slot; bool cachethis;
};
struct set_ssv_args4 { bytes4 ssv; bytes4 digest; };
struct want_delegation_args4 { unsigned want; want_claim4 claim; };

/* The arguments of version 4.2, and of extended attributes. */

union netloc4 switch (unsigned type) { case 1: text4 name; case 2: text4 url; case 3: netaddr4 address; };
struct device_error4 { device4 id; unsigned status; unsigned operation; };
struct io_info4 { wide4 count; wide4 bytes; };

struct span_args4 { stateid4 stateid; wide4 offset; wide4 length; };
struct clone_args4 { stateid4 source; stateid4 target; wide4 from; wide4 to; wide4 count; };
struct copy_args4 {
  stateid4 source; stateid4 target; wide4 from; wide4 to; wide4 count; bool consecutive;
  bool synchronous; netloc4 servers<>;
};
struct copy_notify_args4 { stateid4 source; netloc4 destination; };
struct io_advise_args4 { stateid4 stateid; wide4 offset; wide4 count; bitmap4 hints; };
struct layouterror_args4 { wide4 offset; wide4 length; stateid4 stateid; device_error4 errors<>; };
struct layoutstats_args4 {
  wide4 offset; wide4 length; stateid4 stateid; io_info4 read; io_info4 write; device4 id;
  typed_body4 update;
};
struct seek_args4 { stateid4 stateid; wide4 offset; unsigned what; };
struct write_same_args4 {
  stateid4 stateid; unsigned stable; wide4 offset; wide4 block_size; wide4 block_count;
  wide4 reloff_blocknum; unsigned block_num; wide4 reloff_pattern; bytes4 pattern;
};
struct setxattr_args4 { unsigned option; bytes4 key; bytes4 value; };
struct listxattrs_args4 { wide4 cookie; unsigned maxcount; };

/* The results of version 4.0. */

struct denied4 { wide4 offset; wide4 length; unsigned type; owner4 owner; };
struct blocks4 { unsigned count; unsigned bytes_each; };
union space_limit4 switch (unsigned by) { case 1: wide4 size; case 2: blocks4 blocks; };
struct read_delegation4 { stateid4 stateid; bool recall; ace4 permissions; };
struct write_delegation4 { stateid4 stateid; bool recall; space_limit4 limit; ace4 permissions; };
union no_delegation4 switch (unsigned why) {
case 1: bool will_push;
case 2: bool will_signal;
default: void;
};
union delegation4 switch (unsigned type) {
case 0: void;
case 1: case 4: read_delegation4 read;
case 2: case 5: write_delegation4 write;
case 3: no_delegation4 none;
};
struct entry4 { wide4 cookie; bytes4 name; fattr4 attributes; entry4 *next; };
struct gss_info4 { oid4 oid; unsigned qop; unsigned service; };
union flavor4 switch (unsigned flavor) { case 6: gss_info4 info; default: void; };

struct access_ok4 { unsigned supported; unsigned access; };
struct create_ok4 { change4 change; bitmap4 attrset; };
struct open_ok4 {
  stateid4 stateid; change4 change; unsigned flags; bitmap4 attrset; delegation4 delegation;
};
struct read_ok4 { bool eof; bytes4 data; };
struct readdir_ok4 { verifier4 verifier; entry4 *entries; bool eof; };
struct rename_ok4 { change4 source; change4 target; };
struct write_ok4 { unsigned count; unsigned committed; verifier4 verifier; };

union access_res4 switch (unsigned status) { case 0: access_ok4 ok; default: void; };
union stateid_res4 switch (unsigned status) { case 0: stateid4 ok; default: void; };
union commit_res4 switch (unsigned status) { case 0: verifier4 ok; default: void; };
union create_res4 switch (unsigned status) { case 0: create_ok4 ok; default: void; };
union getattr_res4 switch (unsigned status) { case 0: fattr4 ok; default: void; };
union getfh_res4 switch (unsigned status) { case 0: handle4 ok; default: void; };
union change_res4 switch (unsigned status) { case 0: change4 ok; default: void; };
union lock_res4 switch (unsigned status) {
case 0: stateid4 ok;
case 10010: denied4 denied;
default: void;
};
union lockt_res4 switch (unsigned status) { case 10010: denied4 denied; default: void; };
union open_res4 switch (unsigned status) { case 0: open_ok4 ok; default: void; };
union read_res4 switch (unsigned status) { case 0: read_ok4 ok; default: void; };
union readdir_res4 switch (unsigned status) { case 0: readdir_ok4 ok; default: void; };
union readlink_res4 switch (unsigned status) { case 0: link4 ok; default: void; };
union rename_res4 switch (unsigned status) { case 0: rename_ok4 ok; default: void; };
union secinfo_res4 switch (unsigned status) { case 0: flavor4 ok<32>; default: void; };
struct setattr_res4 { unsigned status; bitmap4 attrsset; };
union setclientid_res4 switch (unsigned status) {
case 0: confirmation4 ok;
case 10017: netaddr4 client_using;
default: void;
};
union write_res4 switch (unsigned status) { case 0: write_ok4 ok; default: void; };

/* The results of version 4.1. */

struct ssv_given4 {
  protected_ops4 ops; unsigned hash_alg; unsigned encr_alg; unsigned ssv_len; unsigned window;
  gss_handle4 handles<>;
};
union protection_given4 switch (unsigned how) {
case 0: void;
case 1: protected_ops4 ops;
case 2: ssv_given4 ssv;
};
struct dir_delegation4 {
  verifier4 verifier; stateid4 stateid; bitmap4 notification; bitmap4 child_attributes;
  bitmap4 dir_attributes;
};
struct layout4 { wide4 offset; wide4 length; unsigned iomode; typed_body4 content; };

struct exchange_id_ok4 {
  wide4 clientid; unsigned sequenceid; unsigned flags; protection_given4 protection; wide4 minor_id;
  text4 major_id; text4 scope; implementation4 implementation<1>;
};
struct create_session_ok4 {
  session4 session; unsigned sequence; unsigned flags; channel4 fore; channel4 back;
};
union get_dir_delegation_ok4 switch (unsigned status) {
case 0: dir_delegation4 granted;
case 1: bool will_signal;
};
struct getdeviceinfo_ok4 { typed_body4 address; bitmap4 notification; };
struct getdevicelist_ok4 { wide4 cookie; verifier4 verifier; device4 ids<>; bool eof; };
struct layoutget_ok4 { bool return_on_close; stateid4 stateid; layout4 layouts<>; };
union layoutreturn_ok4 switch (bool present) { case TRUE: stateid4 stateid; case FALSE: void; };
struct sequence_ok4 {
  session4 session; unsigned sequenceid; unsigned slot; unsigned highest_slot;
  unsigned target_highest_slot; unsigned flags;
};

union binding_res4 switch (unsigned status) { case 0: binding4 ok; default: void; };
union exchange_id_res4 switch (unsigned status) { case 0: exchange_id_ok4 ok; default: void; };
union create_session_res4 switch (unsigned status) { case 0: create_session_ok4 ok; default: void; };
union get_dir_delegation_res4 switch (unsigned status) {
case 0: get_dir_delegation_ok4 ok;
default: void;
};
union getdeviceinfo_res4 switch (unsigned status) {
case 0: getdeviceinfo_ok4 ok;
case 10005: unsigned mincount;
default: void;
};
union getdevicelist_res4 switch (unsigned status) { case 0: getdevicelist_ok4 ok; default: void; };
union layoutcommit_res4 switch (unsigned status) { case 0: maybe_wide4 newsize; default: void; };
union layoutget_res4 switch (unsigned status) {
case 0: layoutget_ok4 ok;
case 10058: bool will_signal;
default: void;
};
union layoutreturn_res4 switch (unsigned status) { case 0: layoutreturn_ok4 ok; default: void; };
union sequence_res4 switch (unsigned status) { case 0: sequence_ok4 ok; default: void; };
union set_ssv_res4 switch (unsigned status) { case 0: text4 digest; default: void; };
union test_stateid_res4 switch (unsigned status) { case 0: unsigned codes<>; default: void; };
union want_delegation_res4 switch (unsigned status) { case 0: delegation4 ok; default: void; };

/* The results of version 4.2, and of extended attributes. */

struct write_response4 { stateid4 callback_id<1>; wide4 count; unsigned committed; verifier4 verifier; };
struct requirements4 { bool consecutive; bool synchronous; };
struct data4 { wide4 offset; bytes4 data; };
struct hole4 { wide4 offset; wide4 length; };
union content4 switch (unsigned kind) { case 0: data4 data; case 1: hole4 hole; default: void; };

struct copy_ok4 { write_response4 response; requirements4 requirements; };
struct copy_notify_ok4 { time4 lease; stateid4 stateid; netloc4 servers<>; };
struct offload_status_ok4 { wide4 count; unsigned complete<1>; };
struct read_plus_ok4 { bool eof; content4 contents<>; };
struct seek_ok4 { bool eof; wide4 offset; };
struct listxattrs_ok4 { wide4 cookie; bytes4 names<>; bool eof; };

union copy_res4 switch (unsigned status) {
case 0: copy_ok4 ok;
case 10094: requirements4 requirements;
default: void;
};
union copy_notify_res4 switch (unsigned status) { case 0: copy_notify_ok4 ok; default: void; };
union io_advise_res4 switch (unsigned status) { case 0: bitmap4 hints; default: void; };
union offload_status_res4 switch (unsigned status) { case 0: offload_status_ok4 ok; default: void; };
union read_plus_res4 switch (unsigned status) { case 0: read_plus_ok4 ok; default: void; };
union seek_res4 switch (unsigned status) { case 0: seek_ok4 ok; default: void; };
union write_same_res4 switch (unsigned status) { case 0: write_response4 ok; default: void; };
union getxattr_res4 switch (unsigned status) { case 0: bytes4 value; default: void; };
union listxattrs_res4 switch (unsigned status) { case 0: listxattrs_ok4 ok; default: void; };

/* The operations. */

enum operation4 {
  OP_ACCESS = 3, OP_CLOSE, OP_COMMIT, OP_CREATE, OP_DELEGPURGE, OP_DELEGRETURN, OP_GETATTR,
  OP_GETFH, OP_LINK, OP_LOCK, OP_LOCKT, OP_LOCKU, OP_LOOKUP, OP_LOOKUPP, OP_NVERIFY, OP_OPEN,
  OP_OPENATTR, OP_OPEN_CONFIRM, OP_OPEN_DOWNGRADE, OP_PUTFH, OP_PUTPUBFH, OP_PUTROOTFH, OP_READ,
  OP_READDIR, OP_READLINK, OP_REMOVE, OP_RENAME, OP_RENEW, OP_RESTOREFH, OP_SAVEFH, OP_SECINFO,
  OP_SETATTR, OP_SETCLIENTID, OP_SETCLIENTID_CONFIRM, OP_VERIFY, OP_WRITE, OP_RELEASE_LOCKOWNER,
  OP_BACKCHANNEL_CTL, OP_BIND_CONN_TO_SESSION, OP_EXCHANGE_ID, OP_CREATE_SESSION,
  OP_DESTROY_SESSION, OP_FREE_STATEID, OP_GET_DIR_DELEGATION, OP_GETDEVICEINFO, OP_GETDEVICELIST,
  OP_LAYOUTCOMMIT, OP_LAYOUTGET, OP_LAYOUTRETURN, OP_SECINFO_NO_NAME, OP_SEQUENCE, OP_SET_SSV,
  OP_TEST_STATEID, OP_WANT_DELEGATION, OP_DESTROY_CLIENTID, OP_RECLAIM_COMPLETE, OP_ALLOCATE,
  OP_COPY, OP_COPY_NOTIFY, OP_DEALLOCATE, OP_IO_ADVISE, OP_LAYOUTERROR, OP_LAYOUTSTATS,
  OP_OFFLOAD_CANCEL, OP_OFFLOAD_STATUS, OP_READ_PLUS, OP_SEEK, OP_WRITE_SAME, OP_CLONE,
  OP_GETXATTR, OP_SETXATTR, OP_LISTXATTRS, OP_REMOVEXATTR, OP_ILLEGAL = 10044
};

union args4 switch (operation4 number) {
case OP_GETFH: case OP_LOOKUPP: case OP_PUTPUBFH: case OP_PUTROOTFH: case OP_READLINK:
case OP_RESTOREFH: case OP_SAVEFH: case OP_ILLEGAL: void;
case OP_ACCESS: case OP_SECINFO_NO_NAME: unsigned selector;
case OP_OPENATTR: case OP_RECLAIM_COMPLETE: bool flag;
case OP_DELEGPURGE: case OP_RENEW: case OP_DESTROY_CLIENTID: wide4 clientid;
case OP_DELEGRETURN: case OP_FREE_STATEID: case OP_OFFLOAD_CANCEL: case OP_OFFLOAD_STATUS:
  stateid4 stateid;
case OP_LINK: case OP_LOOKUP: case OP_REMOVE: case OP_SECINFO: case OP_GETXATTR:
case OP_REMOVEXATTR: bytes4 name;
case OP_NVERIFY: case OP_VERIFY: fattr4 attributes;
case OP_READ: case OP_READ_PLUS: read_args4 read;
case OP_ALLOCATE: case OP_DEALLOCATE: span_args4 span;
case OP_GETATTR: bitmap4 getattr;
case OP_PUTFH: handle4 putfh;
case OP_SETCLIENTID_CONFIRM: confirmation4 confirmation;
case OP_RELEASE_LOCKOWNER: owner4 owner;
case OP_BIND_CONN_TO_SESSION: binding4 binding;
case OP_DESTROY_SESSION: session4 session;
case OP_TEST_STATEID: stateid4 stateids<>;
case OP_CLOSE: close_args4 close;
case OP_COMMIT: commit_args4 commit;
case OP_CREATE: create_args4 create;
case OP_LOCK: lock_args4 lock;
case OP_LOCKT: lockt_args4 lockt;
case OP_LOCKU: locku_args4 locku;
case OP_OPEN: open_args4 open;
case OP_OPEN_CONFIRM: open_confirm_args4 open_confirm;
case OP_OPEN_DOWNGRADE: open_downgrade_args4 open_downgrade;
case OP_READDIR: readdir_args4 readdir;
case OP_RENAME: rename_args4 rename;
case OP_SETATTR: setattr_args4 setattr;
case OP_SETCLIENTID: setclientid_args4 setclientid;
case OP_WRITE: write_args4 write;
case OP_BACKCHANNEL_CTL: backchannel_ctl_args4 backchannel_ctl;
case OP_EXCHANGE_ID: exchange_id_args4 exchange_id;
case OP_CREATE_SESSION: create_session_args4 create_session;
case OP_GET_DIR_DELEGATION: get_dir_delegation_args4 get_dir_delegation;
case OP_GETDEVICEINFO: getdeviceinfo_args4 getdeviceinfo;
case OP_GETDEVICELIST: getdevicelist_args4 getdevicelist;
case OP_LAYOUTCOMMIT: layoutcommit_args4 layoutcommit;
case OP_LAYOUTGET: layoutget_args4 layoutget;
case OP_LAYOUTRETURN: layoutreturn_args4 layoutreturn;
case OP_SEQUENCE: sequence_args4 sequence;
case OP_SET_SSV: set_ssv_args4 set_ssv;
case OP_WANT_DELEGATION: want_delegation_args4 want_delegation;
case OP_COPY: copy_args4 copy;
case OP_COPY_NOTIFY: copy_notify_args4 copy_notify;
case OP_IO_ADVISE: io_advise_args4 io_advise;
case OP_LAYOUTERROR: layouterror_args4 layouterror;
case OP_LAYOUTSTATS: layoutstats_args4 layoutstats;
case OP_SEEK: seek_args4 seek;
case OP_WRITE_SAME: write_same_args4 write_same;
case OP_CLONE: clone_args4 clone;
case OP_SETXATTR: setxattr_args4 setxattr;
case OP_LISTXATTRS: listxattrs_args4 listxattrs;
};

union res4 switch (operation4 number) {
case OP_DELEGPURGE: case OP_DELEGRETURN: case OP_LOOKUP: case OP_LOOKUPP: case OP_NVERIFY:
case OP_OPENATTR: case OP_PUTFH: case OP_PUTPUBFH: case OP_PUTROOTFH: case OP_RENEW:
case OP_RESTOREFH: case OP_SAVEFH: case OP_SETCLIENTID_CONFIRM: case OP_VERIFY:
case OP_RELEASE_LOCKOWNER: case OP_BACKCHANNEL_CTL: case OP_DESTROY_SESSION: case OP_FREE_STATEID:
case OP_DESTROY_CLIENTID: case OP_RECLAIM_COMPLETE: case OP_ALLOCATE: case OP_DEALLOCATE:
case OP_LAYOUTERROR: case OP_LAYOUTSTATS: case OP_OFFLOAD_CANCEL: case OP_CLONE: case OP_ILLEGAL:
  unsigned status;
case OP_CLOSE: case OP_LOCKU: case OP_OPEN_CONFIRM: case OP_OPEN_DOWNGRADE: stateid_res4 stateid;
case OP_LINK: case OP_REMOVE: case OP_SETXATTR: case OP_REMOVEXATTR: change_res4 change;
case OP_SECINFO: case OP_SECINFO_NO_NAME: secinfo_res4 secinfo;
case OP_BIND_CONN_TO_SESSION: binding_res4 binding;
case OP_ACCESS: access_res4 access;
case OP_COMMIT: commit_res4 commit;
case OP_CREATE: create_res4 create;
case OP_GETATTR: getattr_res4 getattr;
case OP_GETFH: getfh_res4 getfh;
case OP_LOCK: lock_res4 lock;
case OP_LOCKT: lockt_res4 lockt;
case OP_OPEN: open_res4 open;
case OP_READ: read_res4 read;
case OP_READDIR: readdir_res4 readdir;
case OP_READLINK: readlink_res4 readlink;
case OP_RENAME: rename_res4 rename;
case OP_SETATTR: setattr_res4 setattr;
case OP_SETCLIENTID: setclientid_res4 setclientid;
case OP_WRITE: write_res4 write;
case OP_EXCHANGE_ID: exchange_id_res4 exchange_id;
case OP_CREATE_SESSION: create_session_res4 create_session;
case OP_GET_DIR_DELEGATION: get_dir_delegation_res4 get_dir_delegation;
case OP_GETDEVICEINFO: getdeviceinfo_res4 getdeviceinfo;
case OP_GETDEVICELIST: getdevicelist_res4 getdevicelist;
case OP_LAYOUTCOMMIT: layoutcommit_res4 layoutcommit;
case OP_LAYOUTGET: layoutget_res4 layoutget;
case OP_LAYOUTRETURN: layoutreturn_res4 layoutreturn;
case OP_SEQUENCE: sequence_res4 sequence;
case OP_SET_SSV: set_ssv_res4 set_ssv;
case OP_TEST_STATEID: test_stateid_res4 test_stateid;
case OP_WANT_DELEGATION: want_delegation_res4 want_delegation;
case OP_COPY: copy_res4 copy;
case OP_COPY_NOTIFY: copy_notify_res4 copy_notify;
case OP_IO_ADVISE: io_advise_res4 io_advise;
case OP_OFFLOAD_STATUS: offload_status_res4 offload_status;
case OP_READ_PLUS: read_plus_res4 read_plus;
case OP_SEEK: seek_res4 seek;
case OP_WRITE_SAME: write_same_res4 write_same;
case OP_GETXATTR: getxattr_res4 getxattr;
case OP_LISTXATTRS: listxattrs_res4 listxattrs;
};
