// The driver's way to the workers. The program carries the messages, and makes good any worker that is lost by sending
// the logged requests again: see src/widemargin/dask/_channel.py. So a shard's state must follow from its requests
// alone.
#pragma once

#include "common/callback.h"
#include "parallel/monitor.h"
#include "remote/archive.h"

namespace widemargin::remote {

// Every request begins with one of these.
enum class Topic : char {
  // These need no open problem. Host has what follows them.
  survey,
  rows,
  // These replace the open problem. The service that they name has what follows them, and what follows `serve`.
  open_gradient,
  open_newton,
  serve,
  // The reply has the state that all shards share, from the worker with the first one, and then each shard's.
  save,
};

// A request goes to every worker, and its reply has their messages in the order of their shards.
class Channel {
 public:
  // Calls the program's method of that name, and replaces the messages by its result. Returns false if it failed, which
  // interrupts the computation.
  using Callback = bool (*)(void* context, const char* method, Messages* messages);

  Channel(Callback callback, void* context) : callback_(callback), context_(context) {}

  // The first kind of request replaces the shards' state, the second changes it, and the third leaves it alone.
  Messages open(std::string request) const { return call("open", only(std::move(request))); }
  Messages send(std::string request) const { return call("send", only(std::move(request))); }
  Messages query(std::string request) const { return call("query", only(std::move(request))); }

  // If a checkpoint is due, the log begins anew: at the request that `opening()` gives, joined by the shards' state.
  template <class Opening>
  void offer_checkpoint(Opening opening) const {
    if (call("wants_checkpoint", {}).empty()) return;
    Messages request = query(message_of(Topic::save));
    request[0].insert(0, opening());
    call("checkpoint", std::move(request));
  }

 private:
  static Messages only(std::string message) {
    Messages messages;
    messages.push_back(std::move(message));
    return messages;
  }

  Messages call(const char* method, Messages messages) const {
    if (!call_back(callback_, context_, method, &messages)) throw Interrupted();
    return messages;
  }

  const Callback callback_;
  void* const context_;
};

}  // namespace widemargin::remote
