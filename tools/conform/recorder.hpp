// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <functional>
#include <memory>
#include <string>

namespace rpcrdma::conform {

/// Whether a peer may connect. Any thread may call it.
using peer_filter = std::function<bool(const endpoint&)>;

/// A TCP relay, on a thread of its own, that writes what passes to a capture file. So the iwarp://
/// fabric needs no hook, and the user no privilege.
class recorder {
public:
  /// Which side of the relay faces the peer, and so gives the capture its addresses.
  enum class leg { incoming, outgoing };

  /// Relays to `back` the connections made to `front` that `admits`, if given, lets in. Throws with
  /// the cause.
  recorder(const std::string& path, const endpoint& front, const endpoint& back, leg recorded,
           peer_filter admits = {});
  recorder(const recorder&) = delete;
  recorder& operator=(const recorder&) = delete;
  ~recorder();

  /// With its real port.
  [[nodiscard]] endpoint front() const;
  /// Why `back` last could not be reached, if that has happened since the last call.
  [[nodiscard]] std::string take_refusal();
  /// Stops relaying. Throws if some of the file could not be written.
  void finish();

private:
  class relay;
  std::unique_ptr<relay> relay_;
};

} // namespace rpcrdma::conform
