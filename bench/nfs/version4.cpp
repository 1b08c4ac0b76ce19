// SPDX-License-Identifier: BSD-3-Clause
// The benchmark's calls in NFSv4.1 (RFC 8881). Each connection is a client of its own, with one
// session, and leaves no state behind. So no lease has to last while other servers are measured.

#include "common/console.hpp"
#include "common/nfs/nfs4.hpp"
#include "nfs/connection.hpp"
#include "nfs/slot_table.hpp"

#include <fmt/format.h>

#include <sys/stat.h>

#include <random>

namespace rpcrdma::bench {
namespace {

using op4 = nfs4::operation;
using compound = nfs4::basic_compound<xdr_writer>;

/// Room for all of a READ's or WRITE's message but its data.
constexpr std::uint32_t message_overhead = 1024;
constexpr std::size_t max_handle_size = 128;
constexpr std::chrono::seconds longest_grace{180};

constexpr std::uint32_t share_read = 1;
constexpr std::uint32_t share_both = 3;
constexpr std::uint32_t want_no_delegation = 0x400;

/// Sets of attributes, with bit n for attribute n.
namespace attribute {
constexpr std::uint64_t numbered(auto... numbers) { return ((std::uint64_t{1} << numbers) | ...); }
constexpr std::uint64_t type = numbered(1U);
constexpr std::uint64_t size = numbered(4U);
constexpr std::uint64_t fileid = numbered(20U);
constexpr std::uint64_t maxread = numbered(30U);
constexpr std::uint64_t maxwrite = numbered(31U);
constexpr std::uint64_t mode = numbered(33U);
constexpr std::uint64_t time_modify = numbered(53U);
/// What NFSv3's GETATTR returns, and `change`.
constexpr std::uint64_t of_stat =
    type | size | fileid | mode | time_modify | numbered(3U, 8U, 35U, 36U, 37U, 41U, 45U, 47U, 52U);
} // namespace attribute

xdr_writer& put_bitmap(xdr_writer& out, std::uint64_t set) {
  return out.words({2, static_cast<std::uint32_t>(set), static_cast<std::uint32_t>(set >> 32U)});
}

xdr_writer& put_mode(xdr_writer& out, std::uint32_t mode) {
  return put_bitmap(out, attribute::mode).words({4, mode});
}

nfs4::byte_view view_of(const file_handle& handle) { return std::as_bytes(std::span(handle)); }

/// A reply as nfs4.hpp reads one.
class results4 {
public:
  results4(const nfs3::session& server, reader& source) : server_(server), source_(source) {}

  std::uint32_t word() { return checked(source_.u32()); }
  std::uint64_t hyper() { return checked(source_.u64()); }
  /// The bytes last until the next call.
  nfs4::byte_view raw(std::size_t size) {
    server_.expect(size <= copy_.size());
    source_.copy(std::span(copy_).first(size));
    return checked(nfs4::byte_view(copy_).first(size));
  }

  /// Reads the start of the next result, in a COMPOUND that has succeeded.
  void expect(op4 code) {
    server_.expect(word() == static_cast<std::uint32_t>(code) && word() == 0);
  }

  /// Reads GETATTR's result up to the values, and returns which there are.
  std::uint64_t start_attributes() {
    expect(op4::getattr);
    std::uint64_t present = 0;
    for (std::uint32_t count = word(), index = 0; index < count; ++index)
      if (const std::uint64_t bits = word(); index < 2)
        present |= bits << (32 * index);
    const std::size_t length = word();
    server_.expect(length <= source_.remaining());
    return present;
  }

  file_handle handle() {
    expect(op4::getfh);
    const std::size_t size = word();
    server_.expect(size != 0 && size <= max_handle_size);
    return {reinterpret_cast<const char*>(raw(wire::padded(size)).data()), size};
  }

private:
  template <class T> T checked(T value) const {
    server_.expect(source_.ok());
    return value;
  }

  const nfs3::session& server_;
  reader& source_;
  std::array<std::byte, 1024> copy_;
};

class nfs4_connection final : public nfs_connection {
public:
  nfs4_connection(engine& driver, nfs_server& server, unsigned depth)
      : nfs_connection(driver, server) {
    std::random_device source;
    const std::string owner =
        fmt::format("rpcrdma-bench {:08x}{:08x}{:08x}", source(), source(), source());
    call_alone([&](compound& out) { out.exchange_id(source(), owner); },
               [this](results4& in) {
                 in.expect(op4::exchange_id);
                 client_ = nfs4::take_client_record(in);
               });
    const auto longest = static_cast<std::uint32_t>(
        std::max<std::size_t>(server.transport.max_payload, 8192) + message_overhead);
    call_alone(
        [&](compound& out) {
          out.create_session(client_, {{longest, longest, 2048, 16, depth}, 4096, false, {}});
        },
        [this](results4& in) {
          in.expect(op4::create_session);
          session_id_ = nfs4::take_session_grant(in).id;
          granted_ = nfs4::take_channel_limits(in);
        });
    session_.expect(granted_.slots != 0 &&
                    std::min(granted_.request_size, granted_.reply_size) > message_overhead);
    slots_ = slot_table(std::min(granted_.slots, depth));
    call_on({}, [](compound& out) { out.add(op4::reclaim_complete).word(0); });
  }

  ~nfs4_connection() override {
    server_.slots = slots_.usable();
    try {
      drain();
      session_.begin_cleaning_up();
      is_leaving_ = true;
      close_file();
      call_alone([this](compound& out) { out.add(op4::destroy_session).raw(session_id_); });
      call_alone([this](compound& out) { out.add(op4::destroy_clientid).hyper(client_.id); });
    } catch (const std::exception&) {
      // The server drops the state by itself when the lease is over.
    }
  }

  remote_object find(const std::filesystem::path& path) override {
    remote_object found;
    call_on(
        {}, [](compound& out) { out.add(op4::getfh); },
        [&](results4& in) { found.handle = in.handle(); });
    for (const std::filesystem::path& name : ("/" / path).lexically_normal().relative_path())
      if (!name.empty())
        found.handle = handle_of(found.handle, name);
    get_attributes(found.handle,
                   attribute::type | attribute::size | attribute::fileid | attribute::time_modify,
                   [&](results4& in, std::uint64_t present) {
                     session_.expect((present & attribute::type) != 0 &&
                                     (present & attribute::size) != 0);
                     found.type = in.word();
                     found.size = in.hyper();
                     if ((present & attribute::fileid) != 0)
                       found.fileid = in.hyper();
                     if ((present & attribute::time_modify) != 0)
                       found.modified = {in.hyper(), in.word()};
                   });
    return found;
  }

  transfer_limits limits_of(const file_handle& object) override {
    transfer_limits limits{granted_.reply_size - message_overhead,
                           granted_.request_size - message_overhead};
    get_attributes(object, attribute::maxread | attribute::maxwrite,
                   [&](results4& in, std::uint64_t present) {
                     if ((present & attribute::maxread) != 0)
                       limits.read = std::min<std::uint64_t>(limits.read, in.hyper());
                     if ((present & attribute::maxwrite) != 0)
                       limits.write = std::min<std::uint64_t>(limits.write, in.hyper());
                   });
    session_.expect(limits.read != 0 && limits.write != 0);
    return limits;
  }

  file_handle make_directory(const file_handle& parent, std::string name) override {
    call_on(parent, [&](compound& out) {
      put_mode(out.add(op4::create).word(NF3DIR).string(name), S_IRWXU);
    });
    return handle_of(parent, name);
  }

  file_handle make_file(const file_handle& parent, std::string name) override {
    constexpr std::uint32_t create = 1;
    constexpr std::uint32_t guarded = 1;
    constexpr std::uint32_t claim_null = 0;
    const nfs4::state_id state = send_open(parent, share_both, [&](xdr_writer& out) {
      put_mode(out.words({create, guarded}), S_IRUSR | S_IWUSR).word(claim_null).string(name);
    });
    file_ = handle_of(parent, name);
    state_ = state;
    return file_;
  }

  void remove(const file_handle& parent, std::string name, bool /*is_directory*/) override {
    call_on(parent, [&](compound& out) { out.add(op4::remove).string(name); });
  }

  /// With the anonymous stateid, a server may open and close the file for every call.
  void open(const file_handle& file, file_use use) override {
    constexpr std::uint32_t no_create = 0;
    constexpr std::uint32_t claim_fh = 4;
    close_file();
    file_ = file;
    if (use != file_use::attributes)
      state_ = send_open(file, use == file_use::writing ? share_both : share_read,
                         [](xdr_writer& out) { out.words({no_create, claim_fh}); });
  }

  [[nodiscard]] std::string describe() override {
    return fmt::format("{}, {} session slot{}", nfs_connection::describe(), slots_.usable(),
                       slots_.usable() == 1 ? "" : "s");
  }

private:
  using builder = std::function<void(compound&)>;
  using taker = std::function<void(results4&)>;

  /// Makes a call, and again for as long as the server asks for patience.
  void persist(const std::function<compound()>& build, const taker& take) {
    const auto deadline = std::chrono::steady_clock::now() + longest_grace;
    for (bool told = false;; engine_.run_for(std::chrono::milliseconds(250))) {
      try {
        return session_.exchange(
            nfs4::compound_procedure, [&](message& out) { out.append(build().data); },
            [&](nfs3::decoder& results) {
              results4 in(session_, results);
              take(in);
            });
      } catch (const nfs3::status_error& failed) {
        if (failed.status == nfs4::status_minor_mismatch)
          throw nfs3::version_error(session_.name() + " has NFS version 4, but not 4.1");
        if ((failed.status != nfs4::status_grace && failed.status != nfs4::status_delay) ||
            is_leaving_ || std::chrono::steady_clock::now() > deadline)
          throw;
        if (failed.status == nfs4::status_grace && !std::exchange(told, true))
          cli::say(session_.name() + ": waiting for the server's grace period to end");
      }
      nfs3::throw_if_interrupted();
    }
  }

  /// One operation outside the session.
  void call_alone(const builder& build, const taker& take = [](results4&) {}) {
    persist(
        [&] {
          compound out({}, 1);
          build(out);
          return out;
        },
        [&](results4& in) {
          require_success(nfs4::take_compound_status(in));
          take(in);
        });
  }

  /// Operations on a file, or with no handle on the server's root.
  void
  call_on(const file_handle& file, const builder& build, const taker& take = [](results4&) {}) {
    persist(
        [&] {
          compound out = start_on(file, 0, {});
          build(out);
          return out;
        },
        [&](results4& in) {
          skip_start(in, file, 0);
          take(in);
        });
  }

  compound start_on(const file_handle& file, std::uint32_t slot, xdr_writer storage) {
    compound out(std::move(storage), 1);
    out.sequence(session_id_, slots_.next_sequence(slot), slot, slots_.highest());
    out.put_file(view_of(file));
    return out;
  }

  /// Reads the results of `start_on`, frees the slot, and throws if any operation has failed.
  void skip_start(results4& in, const file_handle& file, std::uint32_t slot) {
    const std::uint32_t status = nfs4::take_compound_status(in);
    if (in.word() == static_cast<std::uint32_t>(op4::sequence) && in.word() == 0) {
      slots_.release(slot, nfs4::take_sequence(in));
    } else {
      slots_.take_back(slot);
      session_.expect(status != 0);
    }
    require_success(status);
    in.expect(file.empty() ? op4::putrootfh : op4::putfh);
  }

  void require_success(std::uint32_t status) const {
    if (status != 0)
      throw nfs3::status_error(session_.name(), status);
  }

  file_handle handle_of(const file_handle& parent, const std::string& name) {
    file_handle found;
    call_on(
        parent, [&](compound& out) { out.step_to(name); },
        [&](results4& in) {
          in.expect(op4::lookup);
          found = in.handle();
        });
    return found;
  }

  void get_attributes(const file_handle& object, std::uint64_t wanted,
                      const std::function<void(results4&, std::uint64_t present)>& take) {
    call_on(
        object, [&](compound& out) { add_getattr(out, wanted); },
        [&](results4& in) {
          const std::uint64_t present = in.start_attributes();
          session_.expect((present & ~wanted) == 0);
          take(in, present);
        });
  }

  void add_getattr(compound& out, std::uint64_t wanted) {
    put_bitmap(out.add(op4::getattr), wanted);
    ++sent_.getattr;
  }

  nfs4::state_id send_open(const file_handle& start, std::uint32_t access,
                           const std::function<void(xdr_writer&)>& how_and_claim) {
    close_file();
    nfs4::state_id state{};
    call_on(
        start,
        [&](compound& out) {
          how_and_claim(out.start_open(client_.id, "bench", access | want_no_delegation));
        },
        [&](results4& in) {
          in.expect(op4::open);
          state = nfs4::take_open(in);
        });
    return state;
  }

  void close_file() {
    if (const auto state = std::exchange(state_, std::nullopt))
      call_on(file_, [&](compound& out) { out.add(op4::close).word(0).raw(*state); });
  }

  bool take_slot(nfs_job& job) override {
    const std::optional<std::uint32_t> slot = slots_.take();
    job.slot = slot.value_or(0);
    return slot.has_value();
  }

  message encode(const nfs_job& job, const buffer& rest) override {
    storage_.data.clear();
    compound out = start_on(file_, job.slot, std::move(storage_));
    if (job.op == operation::read) {
      out.add_read(state_.value(), job.offset + job.moved, rest.size());
      ++sent_.read;
    } else if (job.op == operation::write) {
      out.start_write(state_.value(), job.offset + job.moved, job.stable);
      ++sent_.write;
    } else {
      add_getattr(out, attribute::of_stat);
    }
    message call = session_.start_call(nfs4::compound_procedure);
    call.append(out.data);
    if (job.op == operation::write)
      nfs3::append_opaque(call, rest);
    storage_ = {std::move(out.data)};
    return call;
  }

  std::size_t decode(const nfs_job& job, std::span<std::byte> rest,
                     nfs3::decoder& results) override {
    results4 in(session_, results);
    skip_start(in, file_, job.slot);
    if (job.op == operation::read) {
      in.expect(op4::read);
      return accept(job, nfs3::take_read_data(session_, results, rest));
    }
    if (job.op == operation::write) {
      in.expect(op4::write);
      return accept(nfs3::take_write_counts(session_, results, rest.size(), job.stable));
    }
    in.start_attributes();
    return 0;
  }

  std::uint64_t send_commit() override {
    std::uint64_t verifier = 0;
    call_on(
        file_,
        [this](compound& out) {
          out.add(op4::commit).hyper(0).word(0);
          ++sent_.commit;
        },
        [&](results4& in) {
          in.expect(op4::commit);
          verifier = in.hyper();
        });
    return verifier;
  }

  nfs4::client_record client_;
  nfs4::session_id session_id_{};
  nfs4::channel_limits granted_{};
  slot_table slots_;
  file_handle file_;
  std::optional<nfs4::state_id> state_; ///< While `file_` is open.
  xdr_writer storage_;                  ///< Passed from job to job, so that none allocates.
  bool is_leaving_ = false;
};

} // namespace

std::unique_ptr<nfs_connection> connect_nfs4(engine& driver, nfs_server& server, unsigned depth) {
  return std::make_unique<nfs4_connection>(driver, server, depth);
}

} // namespace rpcrdma::bench
