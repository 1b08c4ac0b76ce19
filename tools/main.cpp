// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "conform/command.hpp"
#include "doctor/command.hpp"
#include "ganesha/command.hpp"
#include "gateway/command.hpp"
#include "ping/ping.hpp"

int main(int argc, char** argv) {
  using namespace rpcrdma;
  const std::vector<cli::subcommand> subcommands{
      {"ping", "Call a server, and show what was negotiated", cli::declare_ping},
      {"ganesha", "Run NFS-Ganesha with RDMA added to it", cli::declare_ganesha},
      {"gateway", "Give an NFS server on TCP an RDMA port, or the other way round",
       cli::declare_gateway},
      {"conform", "Test a server or a client against the RFCs", cli::declare_conform},
      {"doctor", "Say what keeps RDMA from working here, and how to fix it", cli::declare_doctor},
  };
  return cli::run("rpcrdma", "Tools for RPC over RDMA", argc, argv,
                  [&](CLI::App& app) { return cli::add_subcommands(app, subcommands); });
}
