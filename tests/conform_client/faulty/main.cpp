// SPDX-License-Identifier: BSD-3-Clause

// faulty_client [FAULT]: the workload of `rpcrdma conform client --run`. It gives every case a
// chance. The numbers of procedures and the layouts are those of RFC 1813.

#include "common/nfs/mount_client.hpp"
#include "requester.hpp"

#include <algorithm>
#include <cstdlib>
#include <iostream>

namespace rpcrdma::conform::faulty {
namespace {

/// Returns the size of the file.
std::uint64_t take_attributes(xdr_reader& results) {
  return results.word() != 0 ? wire::load64(results.raw(84).data() + 20) : 0;
}

class copier {
public:
  copier(requester& calls, bytes root) : calls_(calls), root_(std::move(root)) {}

  void run() {
    calls_.submit({});
    calls_.submit({.procedure = 19,
                   .arguments = xdr_writer().opaque(root_).data,
                   .on_results = [this](xdr_reader& results) {
                     take_attributes(results);
                     transfer_size_ = results.word();
                   }});
    list(0);
    calls_.drain();
    calls_.submit({.procedure = 3,
                   .arguments = xdr_writer().opaque(root_).data,
                   .item = to_bytes("source"),
                   .is_long = true,
                   .on_results = [this](xdr_reader& results) {
                     source_ = results.opaque();
                     content_.resize(take_attributes(results));
                   }});
    calls_.drain();
    in_pieces(&copier::read);
    if (calls_.has("8166.call.data"))
      content_.back() ^= std::byte{1};
    calls_.submit(
        {.procedure = 8,
         .arguments = xdr_writer().opaque(root_).string("copy").words({0, 0, 0, 0, 0, 0, 0}).data,
         .on_results = [this](xdr_reader& results) {
           results.word();
           copy_ = results.opaque();
         }});
    calls_.drain();
    in_pieces(&copier::write);
  }

private:
  void in_pieces(void (copier::*move)(std::uint32_t, std::uint32_t)) {
    const auto size = static_cast<std::uint32_t>(content_.size());
    for (std::uint32_t offset = 0; offset < size; offset += transfer_size_)
      (this->*move)(offset, std::min(transfer_size_, size - offset));
    calls_.drain();
  }

  void list(std::uint64_t cookie) {
    calls_.submit({.procedure = 16,
                   .arguments = xdr_writer().opaque(root_).hyper(cookie).hyper(0).word(4096).data,
                   .listing_size = 4096,
                   .on_results = [this](xdr_reader& results) {
                     take_attributes(results);
                     std::uint64_t last = results.hyper();
                     while (results.word() != 0) {
                       results.hyper();
                       results.opaque();
                       last = results.hyper();
                     }
                     if (results.word() == 0)
                       list(last);
                   }});
  }

  void read(std::uint32_t offset, std::uint32_t count) {
    calls_.submit({.procedure = 6,
                   .arguments = xdr_writer().opaque(source_).hyper(offset).word(count).data,
                   .read_count = count,
                   .on_results = [=, this](xdr_reader& results) {
                     take_attributes(results);
                     results.hyper();
                     const bytes data = results.opaque();
                     const auto got = std::min(count, static_cast<std::uint32_t>(data.size()));
                     std::copy_n(data.begin(), got, content_.begin() + offset);
                     if (got < count)
                       read(offset + got, count - got);
                   }});
  }

  void write(std::uint32_t offset, std::uint32_t count) {
    const auto start = content_.begin() + offset;
    calls_.submit({.procedure = 7,
                   .arguments = xdr_writer().opaque(copy_).hyper(offset).words({count, 2}).data,
                   .item = bytes(start, start + count),
                   .on_results = [=, this](xdr_reader& results) {
                     results.raw(results.word() != 0 ? 24 : 0);
                     take_attributes(results);
                     if (const std::uint32_t taken = results.word(); taken < count)
                       write(offset + taken, count - taken);
                   }});
  }

  requester& calls_;
  bytes root_;
  bytes source_;
  bytes copy_;
  bytes content_;
  std::uint32_t transfer_size_ = 0;
};

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr)
    throw std::runtime_error(name + " is not set");
  return value;
}

} // namespace
} // namespace rpcrdma::conform::faulty

int main(int argc, char** argv) {
  namespace faulty = rpcrdma::conform::faulty;
  try {
    const rpcrdma::url server(faulty::variable("RPCRDMA_URL"));
    const auto port =
        static_cast<std::uint16_t>(std::stoul(faulty::variable("RPCRDMA_MOUNT_PORT")));
    faulty::requester calls(server, argc > 1 ? argv[1] : "");
    faulty::copier(calls, rpcrdma::conform::to_bytes(nfs3::mount_export(server, server.path, port)))
        .run();
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << "faulty_client: " << failure.what() << '\n';
    return 1;
  }
}
