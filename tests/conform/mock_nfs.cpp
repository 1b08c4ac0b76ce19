// SPDX-License-Identifier: BSD-3-Clause
#include "mock_nfs.hpp"

#include "conform/case.hpp"

#include <rpcrdma/wire.hpp>

#include <algorithm>

namespace rpcrdma::test {

class mock_nfs::request {
public:
  request(mock_nfs& server, const conform::bytes& call, std::vector<xdr_item> chunks, fault flaw)
      : server_(&server), files_(&server.files_), in_(call), chunks_(std::move(chunks)),
        fault_(flaw), xid_(in_.word()) {}

  mock_reply run() {
    try {
      dispatch();
    } catch (const conform::case_ended&) {
      accept(4);
      out_.garbage = true;
    }
    return std::move(out_);
  }

private:
  static constexpr std::uint32_t no_entry = 2;
  static constexpr std::uint32_t is_directory = 21;

  void accept(std::uint32_t status) {
    out_ = {};
    out_.words({xid_, 1, 0, 0, 0, status});
  }

  bool credential_is_good() {
    const std::uint32_t flavor = in_.word();
    const conform::bytes body = in_.opaque();
    in_.word();
    in_.opaque();
    if (flavor != 1)
      return body.size() <= 400 || fault_ == fault::takes_long_auth;
    conform::xdr_reader fields(body);
    fields.word();
    fields.opaque();
    fields.hyper();
    return fields.word() < (fault_ == fault::rejects_16_groups ? 16U : 17U);
  }

  void dispatch() {
    in_.word();
    const std::uint32_t rpc_version = in_.word();
    const std::uint32_t program = in_.word();
    const std::uint32_t version = in_.word();
    const std::uint32_t procedure = in_.word();
    if (rpc_version != 2 && fault_ != fault::ignores_rpc_version) {
      out_.words({xid_, 1, 1, 0, 2, 2});
    } else if (!credential_is_good()) {
      out_.words({xid_, 1, 1, 1, 1});
    } else if (xid_ == 0 && fault_ == fault::reserves_xid_0) {
      accept(5);
    } else if (program != 100003 && fault_ != fault::ignores_program) {
      accept(1);
    } else if (version != 3 && version != 4) {
      accept(2);
      out_.words({fault_ == fault::wrong_version_range ? 4U : 3U, 4});
    } else if (procedure > 21) {
      accept(fault_ == fault::unknown_procedure_is_garbage ? 4 : 3);
    } else {
      accept(0);
      if (procedure == 0)
        require_no_chunk_left();
      else
        version == 3 ? serve3(procedure) : serve4();
    }
  }

  void require_no_chunk_left() const {
    if (!chunks_.empty() && fault_ != fault::skips_eligibility)
      conform::fail("no other Read chunk", "one");
  }

  conform::bytes eligible_argument(bool is_link) {
    const std::size_t offset = in_.position() + 4;
    const std::size_t length = in_.word();
    const auto chunk = std::ranges::find(chunks_, offset, &xdr_item::offset);
    if (chunk != chunks_.end() && !(is_link && fault_ == fault::links_ineligible)) {
      const bool exact = chunk->length == length;
      const bool rounded = chunk->length == wire::padded(length);
      if (fault_ == fault::fills_short_chunk && chunk->length < length) {
        chunks_.erase(chunk);
        return conform::bytes(length);
      }
      if (!(exact || rounded) || (fault_ == fault::demands_round_up && !rounded) ||
          (fault_ == fault::refuses_round_up && !exact))
        conform::fail("a chunk of the item's length", "another");
      chunks_.erase(chunk);
    }
    if (is_link)
      require_no_chunk_left();
    const conform::byte_view content = in_.raw(wire::padded(length)).first(length);
    return {content.begin(), content.end()};
  }

  void put_result(conform::byte_view content) {
    out_.results.push_back({out_.data.size() + 4, content.size()});
    out_.opaque(content);
  }

  void put_link(const node& link) {
    put_result(link.content);
    if (fault_ == fault::links_ineligible)
      out_.results.pop_back();
    if (fault_ == fault::link_starts_early)
      out_.results.back().offset -= 4;
  }

  conform::byte_view range_to_read(const node& file) {
    const std::size_t offset = std::min<std::size_t>(in_.hyper(), file.content.size());
    const conform::byte_view rest = conform::byte_view(file.content).subspan(offset);
    return rest.first(std::min<std::size_t>(in_.word(), rest.size()));
  }

  static std::uint32_t store(node& file, std::size_t offset, const conform::bytes& data) {
    file.content.resize(std::max(file.content.size(), offset + data.size()));
    std::ranges::copy(data, &file.content[offset]);
    return static_cast<std::uint32_t>(data.size());
  }

  void read3(const node& file) {
    const conform::byte_view data = range_to_read(file);
    if (file.is_directory) {
      out_.words({is_directory, 0});
      return;
    }
    const bool at_end = data.data() + data.size() == file.content.data() + file.content.size();
    out_.words({0, 1}).raw(conform::bytes(84));
    out_.words({static_cast<std::uint32_t>(data.size()), at_end ? 1U : 0U});
    put_result(data);
  }

  void write3(const std::string& path) {
    const std::size_t offset = in_.hyper();
    in_.hyper();
    const conform::bytes data = eligible_argument(false);
    require_no_chunk_left();
    if (path == server_->delegated_) {
      server_->on_conflict();
      out_.words({10008, 0, 0});
      return;
    }
    out_.words({0, 0, 0, store((*files_)[path], offset, data), 2, 0, 0});
  }

  void list3(const std::string& path) {
    out_.words({0, 0}).hyper(0);
    const std::size_t start = out_.data.size();
    for (const auto& [name, file] : *files_)
      if (name.starts_with(path + '/') && out_.data.size() < 500)
        out_.word(1).hyper(1).string(name.substr(path.size() + 1)).hyper(1);
    out_.words({0, 0});
    if (fault_ == fault::places_listing)
      out_.results.push_back({start, out_.data.size() - start});
  }

  void name3(std::uint32_t procedure, const std::string& path) {
    if (procedure == 3 && files_->contains(path)) {
      out_.word(0).string(path).words({0, 0});
    } else if (procedure == 3) {
      out_.words({no_entry, 0});
    } else if (procedure >= 12) {
      out_.words({files_->erase(path) == 1 ? 0 : no_entry, 0, 0});
    } else {
      node made{.is_directory = procedure == 9};
      if (procedure == 10) {
        in_.raw(28);
        made.content = eligible_argument(true);
      }
      require_no_chunk_left();
      (*files_)[path] = made;
      out_.words({0, 0, 0, 0, 0});
    }
  }

  void serve3(std::uint32_t procedure) {
    const std::string path = in_.string();
    if (!files_->contains(path)) {
      out_.words({70, 0, 0});
    } else if (procedure == 5) {
      out_.words({0, 0});
      put_link(files_->at(path));
    } else if (procedure == 6) {
      read3(files_->at(path));
    } else if (procedure == 7) {
      write3(path);
    } else if (procedure == 16) {
      list3(path);
    } else if (procedure == 19) {
      out_.words({0, 0, 0x20000, 0x20000, 4096, 0x20000});
    } else {
      name3(procedure, path + '/' + in_.string());
    }
  }

  /// Each returns the status, and appends what follows it.
  std::uint32_t file_operation(std::uint32_t code) {
    switch (code) {
    case 6: { // CREATE
      in_.word();
      const conform::bytes text = eligible_argument(true);
      (*files_)[current_ + '/' + in_.string()].content = text;
      out_.raw(conform::bytes(24));
      return 0;
    }
    case 10: // GETFH
      out_.string(current_);
      return 0;
    case 15: // LOOKUP
      current_ += '/' + in_.string();
      return files_->contains(current_) ? 0 : no_entry;
    case 22: // PUTFH
      current_ = in_.string();
      return 0;
    case 24: // PUTROOTFH
      current_.clear();
      return 0;
    case 25: // READ
      in_.raw(16);
      if (files_->at(current_).is_directory)
        return is_directory;
      out_.word(0);
      put_result(range_to_read(files_->at(current_)));
      return 0;
    case 27: // READLINK
      put_link(files_->at(current_));
      return 0;
    case 38: { // WRITE
      in_.raw(16);
      const std::size_t offset = in_.hyper();
      in_.word();
      out_.words({store(files_->at(current_), offset, eligible_argument(false)), 2, 0, 0});
      return 0;
    }
    default:
      return state_operation(code);
    }
  }

  // All but SEQUENCE come last in their COMPOUNDs, so their arguments need not be read to the end.
  std::uint32_t state_operation(std::uint32_t code) {
    switch (code) {
    case 8: // DELEGRETURN
      server_->delegated_.clear();
      return 0;
    case 18: // OPEN
      in_.raw(20);
      in_.opaque();
      in_.hyper();
      server_->delegated_ = current_ + '/' + in_.string();
      out_.raw(conform::bytes(40)).words({0, 1}).raw(conform::bytes(36));
      return 0;
    case 42: // EXCHANGE_ID
      out_.hyper(1).word(1);
      return 0;
    case 43: { // CREATE_SESSION
      in_.raw(12);
      const std::uint32_t flags = in_.word();
      server_->on_session((flags & 2U) != 0);
      out_.raw(conform::bytes(16)).words({1, flags});
      return 0;
    }
    case 53: // SEQUENCE
      out_.raw(in_.raw(32)).word(0);
      return 0;
    case 44: // DESTROY_SESSION
    case 57: // DESTROY_CLIENTID
    case 58: // RECLAIM_COMPLETE
      return 0;
    default:
      return 10044;
    }
  }

  void serve4() {
    in_.opaque();
    in_.word();
    const std::uint32_t count = in_.word();
    const std::size_t start = out_.data.size();
    out_.words({0, 0, 0});
    std::uint32_t status = 0;
    std::uint32_t done = 0;
    for (; done < count && status == 0; ++done) {
      const std::uint32_t code = in_.word();
      const std::size_t status_at = out_.word(code).data.size();
      out_.word(0);
      status = file_operation(code);
      wire::store32(&out_.data[status_at], status);
    }
    wire::store32(&out_.data[start], status);
    wire::store32(&out_.data[start + 8], done);
  }

  mock_nfs* server_;
  std::map<std::string, node>* files_;
  conform::xdr_reader in_;
  std::vector<xdr_item> chunks_;
  fault fault_;
  std::uint32_t xid_;
  mock_reply out_;
  std::string current_;
};

mock_reply mock_nfs::serve(const conform::bytes& call, std::vector<xdr_item> chunks, fault flaw) {
  return request(*this, call, std::move(chunks), flaw).run();
}

} // namespace rpcrdma::test
