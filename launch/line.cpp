#include "launch/line.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace pipeplan {
namespace {

struct Header {
  std::uint32_t kind = 0;
  std::uint32_t size = 0;
};

}  // namespace

void Line::send(const Event& event) const {
  const Header header{static_cast<std::uint32_t>(event.kind),
                      static_cast<std::uint32_t>(event.body.size())};
  const std::string frame =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + event.body;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

void Line::offer(const Event& event) const {
  pollfd entry{number(), POLLOUT, 0};
  if (::poll(&entry, 1, 0) == 1) send(event);
}

std::vector<Event> Line::receive() {
  std::array<char, 1 << 16> chunk{};
  while (!is_closed_) {
    const ssize_t size = ::recv(number(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) break;
    is_closed_ = size <= 0;
    if (size > 0) pending_.append(chunk.data(), size);
  }
  std::vector<Event> events;
  Header header;
  while (pending_.size() >= sizeof header) {
    std::memcpy(&header, pending_.data(), sizeof header);
    if (pending_.size() < sizeof header + header.size) break;
    events.push_back(
        {static_cast<EventKind>(header.kind), pending_.substr(sizeof header, header.size)});
    pending_.erase(0, sizeof header + header.size);
  }
  return events;
}

}  // namespace pipeplan
