// SPDX-License-Identifier: BSD-3-Clause
#include "conform/recorder.hpp"

#include "conform/pcap.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <utility> // Asio 1.81 uses it without including it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>

#include <cstring>
#include <mutex>
#include <optional>
#include <thread>

namespace rpcrdma::conform {

class recorder::relay {
public:
  using tcp = boost::asio::ip::tcp;
  using socket_error = boost::system::error_code;

  relay(const std::string& path, const endpoint& front, const endpoint& back, leg recorded,
        peer_filter admits)
      : file_(path), back_(to_asio(back)), recorded_(recorded), admits_(std::move(admits)) {
    try {
      acceptor_ = tcp::acceptor(io_, to_asio(front));
    } catch (const boost::system::system_error& failure) {
      const bool in_use = failure.code() == boost::asio::error::address_in_use;
      throw exception(in_use ? errc::address_in_use : errc::bad_address,
                      "cannot listen on " + front.to_string() + ": " +
                          (in_use ? describe_tcp_port_in_use(front) : failure.code().message()));
    }
    front_ = endpoint(*acceptor_.local_endpoint().data());
    accept();
    thread_ = std::thread([this] { io_.run(); });
  }
  relay(const relay&) = delete;
  relay& operator=(const relay&) = delete;
  ~relay() { stop(); }

  [[nodiscard]] endpoint front() const { return front_; }

  std::string take_refusal() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(refusal_, {});
  }

  void finish() {
    stop();
    io_.restart();
    io_.poll(); // What had already arrived.
    file_.flush();
  }

private:
  /// Its arrays are indexed by `pcap_stream::side`.
  struct connection {
    std::array<tcp::socket, 2> sockets;
    std::array<bytes, 2> buffers{bytes(65536), bytes(65536)};
    std::optional<pcap_stream> stream{};
  };
  using shared_connection = std::shared_ptr<connection>;

  static tcp::endpoint to_asio(const endpoint& address) {
    tcp::endpoint result;
    std::memcpy(result.data(), address.data(), address.size());
    return result;
  }

  void stop() {
    io_.stop();
    if (thread_.joinable())
      thread_.join();
  }

  void accept() {
    acceptor_.async_accept(
        caller_address_, [this](const socket_error& failure, tcp::socket caller) {
          if (!failure && (!admits_ || admits_(endpoint(*caller_address_.data()))))
            dial(std::make_shared<connection>(connection{{std::move(caller), tcp::socket(io_)}}));
          accept();
        });
  }

  void dial(const shared_connection& pair) {
    pair->sockets[pcap_stream::server].async_connect(back_,
                                                     [this, pair](const socket_error& failure) {
                                                       if (!failure)
                                                         return start(pair);
                                                       const std::scoped_lock lock(mutex_);
                                                       refusal_ = failure.message();
                                                     });
  }

  void start(const shared_connection& pair) {
    socket_error ignored; // A socket that has failed shows it at the first read.
    for (tcp::socket& each : pair->sockets)
      std::ignore = each.set_option(tcp::no_delay(true), ignored);
    const bool outgoing = recorded_ == leg::outgoing;
    const tcp::socket& outer = pair->sockets[outgoing ? pcap_stream::server : pcap_stream::client];
    const endpoint ours(*outer.local_endpoint(ignored).data());
    const endpoint theirs(*outer.remote_endpoint(ignored).data());
    pair->stream.emplace(file_, outgoing ? ours : theirs, outgoing ? theirs : ours);
    pump(pair, pcap_stream::client);
    pump(pair, pcap_stream::server);
  }

  void pump(const shared_connection& pair, pcap_stream::side from) {
    pair->sockets.at(from).async_read_some(
        boost::asio::buffer(pair->buffers.at(from)),
        [this, pair, from](const socket_error& failure, std::size_t size) {
          tcp::socket& other = pair->sockets.at(1U - from);
          if (failure) {
            socket_error ignored;
            pair->stream->close(from);
            std::ignore = other.shutdown(tcp::socket::shutdown_send, ignored);
            return;
          }
          pair->stream->add(from, byte_view(pair->buffers.at(from)).first(size));
          boost::asio::async_write(other, boost::asio::buffer(pair->buffers.at(from), size),
                                   [this, pair, from](const socket_error& lost, std::size_t) {
                                     if (!lost)
                                       pump(pair, from);
                                   });
        });
  }

  pcap_file file_;
  boost::asio::io_context io_;
  tcp::acceptor acceptor_{io_};
  tcp::endpoint caller_address_;
  endpoint front_;
  tcp::endpoint back_;
  leg recorded_;
  peer_filter admits_;
  std::mutex mutex_;
  std::string refusal_;
  std::thread thread_;
};

recorder::recorder(const std::string& path, const endpoint& front, const endpoint& back,
                   leg recorded, peer_filter admits)
    : relay_(std::make_unique<relay>(path, front, back, recorded, std::move(admits))) {}

recorder::~recorder() = default;

endpoint recorder::front() const { return relay_->front(); }

std::string recorder::take_refusal() { return relay_->take_refusal(); }

void recorder::finish() { relay_->finish(); }

} // namespace rpcrdma::conform
