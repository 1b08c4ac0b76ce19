// SPDX-License-Identifier: BSD-3-Clause

#include "inventor.hpp"

#include <nfs2.h>
#include <nfs3_procedures.h>
#include <nfs4.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>

namespace nfs_test {
namespace {

/// What a decoder reads: first the forced words, and then small ones, which select union arms.
struct dice {
  std::mt19937* random = nullptr;
  std::deque<std::uint32_t> forced{};
  /// If set, every word is this, and every string and array is at its limit.
  std::optional<std::uint32_t> constant{};
  unsigned thrown = 0;

  [[nodiscard]] std::uint32_t below(std::size_t limit) const {
    return static_cast<std::uint32_t>((*random)() % limit);
  }

  std::uint32_t word() {
    if (!forced.empty()) {
      const std::uint32_t next = forced.front();
      forced.pop_front();
      return next;
    }
    if (constant)
      return ++thrown < 400 ? *constant : 0; // A linked list has to end.
    return below(2) == 0 ? below(2) : below(8);
  }

  /// Picks the length of a string or an array, which is decoded next.
  static void force_length(XDR* xdr, std::uint32_t limit, std::uint32_t usual) {
    if (xdr->x_op != XDR_DECODE)
      return;
    dice& self = *static_cast<dice*>(xdr->x_private);
    if (self.constant)
      self.forced.push_front(limit <= 4096 ? limit : usual);
    else
      self.forced.push_front(self.below(std::min(limit, self.below(8) == 0 ? usual : 5) + 1));
  }
};

template <class Value> using codec = bool_t (*)(XDR*, Value*);

template <class Value> xdrproc_t untyped(codec<Value> code) {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(code));
}

/// Null if the dice picked an arm that a union lacks.
template <class Value> std::shared_ptr<Value> throw_value(codec<Value> code, dice source) {
  XDR::xdr_ops operations{};
  operations.x_getlong = [](XDR* xdr, long* word) -> bool_t {
    *word = static_cast<dice*>(xdr->x_private)->word();
    return TRUE;
  };
  operations.x_getbytes = [](XDR* xdr, char* to, u_int length) -> bool_t {
    const std::uint32_t first = static_cast<dice*>(xdr->x_private)->below(255);
    for (u_int index = 0; index < length; ++index)
      to[index] = static_cast<char>(1 + ((first + index) % 255)); // A zero would end a string.
    return TRUE;
  };
  operations.x_inline = [](XDR*, u_int) -> std::int32_t* { return nullptr; };
  XDR xdr{XDR_DECODE, &operations, nullptr, &source, nullptr, 0};

  const std::shared_ptr<Value> value(new Value(), [code](Value* doomed) {
    xdr_free(untyped(code), doomed);
    delete doomed;
  });
  return code(&xdr, value.get()) == TRUE ? value : nullptr;
}

template <class Value> u_int size_of(codec<Value> code, Value& value) {
  return static_cast<u_int>(xdr_sizeof(untyped(code), &value));
}

template <class Value> bytes encode(codec<Value> code, Value value, bool with_number = true) {
  bytes out(size_of(code, value));
  XDR xdr{};
  xdrmem_create(&xdr, reinterpret_cast<char*>(out.data()), static_cast<u_int>(out.size()),
                XDR_ENCODE);
  if (code(&xdr, &value) != TRUE)
    throw std::logic_error("rpcgen cannot encode what it decoded");
  out.erase(out.begin(), out.begin() + (with_number ? 0 : 4));
  return out;
}

/// What the values say about their bytes. Each `relate` below fills it in, and makes the call ask
/// for just what the reply holds.
struct facts {
  sample made;
  std::optional<std::size_t> argument_length{};
  std::size_t after_argument = 0;
  std::optional<std::size_t> result_length{}; // Nothing follows a result.

  void reads(std::uint32_t asked, std::optional<std::size_t> returned) {
    made.arguments.expects(asked);
    result_length = returned;
    if (!returned)
      made.results.absent();
  }
  void asks(u_int& count, std::size_t needed) {
    count = static_cast<u_int>(needed);
    made.sized_by_call = true;
  }
};

facts relate(args2& call, res2& reply, bool succeeded) {
  auto& args = call.args2_u;
  auto& res = reply.res2_u;
  facts known{{.version = 2, .procedure = call.number}};
  const auto if_ok = [&](std::size_t length) {
    return succeeded ? std::optional(length) : std::nullopt;
  };
  if (call.number == V2_WRITE) {
    known.argument_length = args.write.data.data2_len;
  } else if (call.number == V2_SYMLINK) {
    known.argument_length = args.symlink.to.path2_len;
    known.after_argument = size_of(xdr_sattr2, args.symlink.attributes);
  } else if (call.number == V2_READ) {
    args.read.count += res.read.read_res2_u.ok.data.data2_len;
    known.reads(args.read.count, if_ok(res.read.read_res2_u.ok.data.data2_len));
  } else if (call.number == V2_READLINK) {
    known.reads(1024, if_ok(res.readlink.readlink_res2_u.ok.path2_len));
  } else if (call.number == V2_READDIR) {
    known.asks(args.readdir.count, size_of(xdr_readdir_ok2, res.readdir.readdir_res2_u.ok));
  }
  return known;
}

facts relate(args3& call, res3& reply, bool succeeded) {
  auto& args = call.args3_u;
  auto& res = reply.res3_u;
  facts known{{.version = 3, .procedure = call.number}};
  if (call.number == NFSPROC3_WRITE) {
    known.argument_length = args.write.data.data_len;
  } else if (call.number == NFSPROC3_SYMLINK) {
    known.argument_length = std::strlen(args.symlink.symlink.symlink_data);
  } else if (call.number == NFSPROC3_READ && succeeded) {
    args.read.count += res.read.READ3res_u.resok.data.data_len;
    known.reads(args.read.count, res.read.READ3res_u.resok.data.data_len);
  } else if (call.number == NFSPROC3_READ) {
    known.reads(args.read.count, std::nullopt);
  } else if (call.number == NFSPROC3_READLINK && succeeded) {
    known.reads(4096, std::strlen(res.readlink.READLINK3res_u.resok.data));
  } else if (call.number == NFSPROC3_READLINK) {
    known.reads(4096, std::nullopt);
  } else if (call.number == NFSPROC3_READDIR) {
    known.asks(args.readdir.count, size_of(xdr_READDIR3res, res.readdir) - 4);
  } else if (call.number == NFSPROC3_READDIRPLUS) {
    known.asks(args.readdirplus.maxcount, size_of(xdr_READDIRPLUS3res, res.readdirplus) - 4);
  }
  return known;
}

/// The shortest range that has these contents, if holes inside it have at least 40 bytes.
std::size_t range_of(const read_plus_ok4& result) {
  const std::span contents(result.contents.contents_val, result.contents.contents_len);
  std::size_t length = 0;
  bool after_hole = true;
  for (const content4& each : contents) {
    const bool is_data = each.kind == 0;
    if (is_data)
      length += each.content4_u.data.data.bytes4_len;
    // Only a hole separates two runs of data, so where the dice left one out, count it.
    if (&each != contents.data() && &each != &contents.back() && (!is_data || !after_hole))
      length += 40;
    after_hole = !is_data;
  }
  return length;
}

void ask_for_handles(exchange_id_args4& call, exchange_id_ok4& reply, facts& known) {
  if (reply.protection.how != 2 && call.protection.how != 2)
    return;
  if (call.protection.how != 2)
    call.protection = {2, {.ssv = {}}};
  const auto& given = reply.protection.protection_given4_u.ssv.handles;
  known.asks(call.protection.protection_asked4_u.ssv.handle_count,
             reply.protection.how == 2 ? given.handles_len : 0);
}

facts relate(args4& call, res4& reply, bool succeeded) {
  static std::array<stateid4, 64> stateids{};
  auto& args = call.args4_u;
  auto& res = reply.res4_u;
  facts known;
  const auto if_ok = [&](std::size_t length) {
    return succeeded ? std::optional(length) : std::nullopt;
  };
  switch (call.number) {
  case OP_WRITE:
    known.argument_length = args.write.data.bytes4_len;
    break;
  case OP_CREATE:
    if (args.create.type.type == 5)
      known.argument_length = args.create.type.create_type4_u.linkdata.link4_len;
    known.after_argument =
        size_of(xdr_bytes4, args.create.name) + size_of(xdr_fattr4, args.create.attributes);
    break;
  case OP_READ:
    args.read.count += res.read.read_res4_u.ok.data.bytes4_len;
    known.reads(args.read.count, if_ok(res.read.read_res4_u.ok.data.bytes4_len));
    break;
  case OP_READLINK:
    known.reads(4096, if_ok(res.readlink.readlink_res4_u.ok.link4_len));
    known.made.avoid_write_chunks = true;
    break;
  case OP_READ_PLUS:
    known.asks(args.read.count, range_of(res.read_plus.read_plus_res4_u.ok));
    known.made.avoid_write_chunks = true;
    break;
  case OP_READDIR:
    known.asks(args.readdir.maxcount, size_of(xdr_readdir_res4, res.readdir) - 4);
    break;
  case OP_GETDEVICEINFO:
    known.asks(args.getdeviceinfo.maxcount, size_of(xdr_getdeviceinfo_res4, res.getdeviceinfo) - 4);
    break;
  case OP_GETDEVICELIST:
    known.asks(args.getdevicelist.maxdevices,
               res.getdevicelist.getdevicelist_res4_u.ok.ids.ids_len);
    break;
  case OP_LAYOUTGET:
    known.asks(args.layoutget.maxcount, size_of(xdr_layoutget_res4, res.layoutget) - 4);
    break;
  case OP_LISTXATTRS:
    known.asks(args.listxattrs.maxcount, size_of(xdr_listxattrs_res4, res.listxattrs) - 4);
    break;
  case OP_TEST_STATEID:
    args.stateids = {res.test_stateid.test_stateid_res4_u.codes.codes_len, stateids.data()};
    break;
  case OP_EXCHANGE_ID:
    ask_for_handles(args.exchange_id, res.exchange_id.exchange_id_res4_u.ok, known);
    break;
  default:
    known.made.unbounded = call.number == OP_GETXATTR || call.number == OP_COPY_NOTIFY;
  }
  return known;
}

template <class Call, class Reply>
std::optional<sample> throw_pair(codec<Call> call_code, codec<Reply> reply_code,
                                 const dice& source) {
  std::shared_ptr<Call> thrown_call;
  while (!thrown_call)
    thrown_call = throw_value(call_code, {source.random, {source.forced.front()}});
  const std::shared_ptr<Reply> reply = throw_value(reply_code, source);
  if (!reply)
    return std::nullopt;

  Call call = *thrown_call; // A shallow copy, so that it may point at what it does not own.
  facts known = relate(call, *reply, source.forced.back() == 0);
  const bool with_number = known.made.version == 4;
  known.made.arguments.xdr = encode(call_code, call, with_number);
  known.made.results.xdr = encode(reply_code, *reply, with_number);
  if (known.argument_length)
    known.made.arguments.has_item(*known.argument_length, known.after_argument);
  if (known.result_length)
    known.made.results.has_item(*known.result_length);
  return known.made;
}

/// Asks for these attributes, and gets those that have a bound.
sample throw_getattr(const std::vector<std::uint32_t>& numbers, dice source) {
  sample made{.sized_by_call = true};
  std::array<u_int, 3> asked{};
  std::array<u_int, 8> given{};
  bytes values;
  for (const std::uint32_t number : numbers) {
    source.forced = {number};
    const std::shared_ptr<attribute4> value = throw_value(xdr_attribute4, source);
    asked.at(number / 32) |= 1U << (number % 32);
    made.unbounded = made.unbounded || !value;
    if (value) {
      given.at(number / 32) |= 1U << (number % 32);
      std::ranges::copy(encode(xdr_attribute4, *value, false), std::back_inserter(values));
    }
  }
  const fattr4 attributes{
      {given.size(), given.data()},
      {static_cast<u_int>(values.size()), reinterpret_cast<char*>(values.data())}};
  made.arguments.xdr = encode(xdr_args4, {OP_GETATTR, {.getattr = {asked.size(), asked.data()}}});
  made.results.xdr = encode(xdr_res4, {OP_GETATTR, {.getattr = {0, {attributes}}}});
  return made;
}

/// The dice are forced to the operation's number, and then to the status.
std::optional<sample> throw_sample(std::uint32_t version, const dice& source) {
  if (version == 2)
    return throw_pair(xdr_args2, xdr_res2, source);
  if (version == 3)
    return throw_pair(xdr_args3, xdr_res3, source);
  if (source.forced.front() != OP_GETATTR)
    return throw_pair(xdr_args4, xdr_res4, source);

  std::vector<std::uint32_t> attributes;
  for (std::uint32_t number = 0; number <= A_OPEN_ARGUMENTS; ++number)
    if (source.below(16) == 0)
      attributes.push_back(number);
  return throw_getattr(attributes, source);
}

/// Success, a plain error, and each error that carries data.
constexpr std::array<std::uint32_t, 7> statuses{0, 5, 10005, 10010, 10017, 10058, 10094};

} // namespace

std::vector<std::uint32_t> inventor::numbers(std::uint32_t version) {
  std::vector<std::uint32_t> all(version == 2 ? 18 : 22);
  if (version == 4)
    all.resize(OP_REMOVEXATTR - OP_ACCESS + 1);
  std::iota(all.begin(), all.end(), version == 4 ? OP_ACCESS : 0);
  if (version == 4)
    all.push_back(OP_ILLEGAL);
  return all;
}

sample inventor::any(std::uint32_t version, std::uint32_t number) {
  for (;;) {
    const std::uint32_t status = random_() % 2 == 0 ? 0 : statuses.at(random_() % statuses.size());
    if (std::optional<sample> made = throw_sample(version, {&random_, {number, status}}))
      return *made;
  }
}

sample inventor::any_compound() {
  const std::vector<std::uint32_t> all = numbers(4);
  const std::array<std::uint32_t, 4> placing{OP_READ, OP_WRITE, OP_READLINK, OP_CREATE};
  std::vector<sample> operations(random_() % 9);
  for (sample& each : operations)
    each = any(4, random_() % 3 == 0 ? placing.at(random_() % 4) : all.at(random_() % all.size()));
  return compound(operations, random_() % 12);
}

std::vector<sample> inventor::extremes(std::uint32_t version, std::uint32_t number) {
  std::vector<sample> all;
  for (const std::uint32_t status : statuses)
    for (std::uint32_t arm = 0; arm < (status == 0 ? 8 : 2); ++arm)
      if (std::optional<sample> made = throw_sample(version, {&random_, {number, status}, arm}))
        all.push_back(*made);
  return all;
}

std::optional<sample> inventor::longest_attribute(std::uint32_t number) {
  const sample made = throw_getattr({number}, {&random_, {}, 1});
  return made.unbounded ? std::nullopt : std::optional(made);
}

} // namespace nfs_test

// The linker sends the generated code's calls here (--wrap), and gives these their names.
extern "C" {
decltype(xdr_array) __real_xdr_array;
decltype(xdr_bytes) __real_xdr_bytes;
decltype(xdr_string) __real_xdr_string;

bool_t __wrap_xdr_array(XDR* xdr, char** at, u_int* count, u_int limit, u_int size,
                        xdrproc_t code) {
  nfs_test::dice::force_length(xdr, limit, 12);
  return __real_xdr_array(xdr, at, count, limit, size, code);
}
bool_t __wrap_xdr_bytes(XDR* xdr, char** at, u_int* length, u_int limit) {
  nfs_test::dice::force_length(xdr, limit, 1501);
  return __real_xdr_bytes(xdr, at, length, limit);
}
bool_t __wrap_xdr_string(XDR* xdr, char** at, u_int limit) {
  nfs_test::dice::force_length(xdr, limit, 255);
  return __real_xdr_string(xdr, at, limit);
}
}
