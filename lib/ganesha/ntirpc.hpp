// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// libntirpc's headers. The module does not link that library, but uses the one in Ganesha's
// process. Each reference is weak, so the module also loads beside another version, and into a
// program that has none, such as a script that starts Ganesha.

extern "C" {
#include <rpc/clnt.h>
#include <rpc/rpc.h>
#include <rpc/svc.h>
#include <rpc/svc_auth.h>
#include <rpc/svc_rqst.h>
#include <version.h>
}

#pragma weak __ntirpc_pkg_params
#pragma weak svc_fd_ncreatef
#pragma weak svc_resume
#pragma weak svc_rqst_evchan_reg
#pragma weak svc_rqst_new_evchan
#pragma weak svc_xprt_trace
#pragma weak xdr_nreplymsg
