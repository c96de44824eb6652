// The driver's hold on the shards. The program carries the messages, and makes good any worker that is lost by
// sending the logged requests again: see src/widemargin/dask/_channel.py. So a shard's replies must follow from its
// requests alone.
#pragma once

#include <deque>

#include "cluster/archive.h"
#include "cluster/row_list.h"
#include "common/callback.h"
#include "parallel/monitor.h"

namespace widemargin::cluster {

class Channel {
 public:
  // Calls the program's method of that name, and replaces the messages by its result. Returns false if it failed, which
  // interrupts the computation.
  using Callback = bool (*)(void* context, const char* method, Messages* messages);

  // Row i of the data is row i / shards of shard shard_of[i]. The caller keeps that array alive.
  Channel(Callback callback, void* context, Index shards, const std::uint8_t* shard_of)
      : shards(shards), shard_of(shard_of), callback_(callback), context_(context) {}

  // Each of these three starts a request, without waiting. The first kind replaces the shards' state, the second
  // changes it, and the third leaves it alone.
  void open(Messages request) { call("open", std::move(request)), ++outstanding_; }
  void send(std::string request) { call("send", {std::move(request)}), ++outstanding_; }
  void query(std::string request) { call("query", {std::move(request)}), ++outstanding_; }
  // The reply to the earliest request that has had none.
  Messages receive() {
    if (held_.empty()) return next_reply();
    Messages reply = std::move(held_.front());
    held_.pop_front();
    return reply;
  }

  // If a checkpoint is due, asks for each shard's state with `save`. The log then begins at `reopen()`, joined by
  // those.
  template <class Reopen>
  void offer_checkpoint(std::string save, Reopen reopen) {
    if (call("wants_checkpoint", {}).empty()) return;
    query(std::move(save));
    while (outstanding_ > 1) held_.push_back(next_reply());
    Messages request = next_reply();
    request.insert(request.begin(), reopen());
    call("checkpoint", std::move(request));
  }

  RowList fetch(std::vector<Index> rows) {
    RowList list =
        read<RowList>(call("fetch", {{reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Index)}})[0]);
    list.ids = std::move(rows);
    return list;
  }

  const Index shards;
  const std::uint8_t* const shard_of;

 private:
  Messages next_reply() { return --outstanding_, call("receive", {}); }

  Messages call(const char* method, Messages messages) {
    if (!call_back(callback_, context_, method, &messages)) throw Interrupted();
    return messages;
  }

  const Callback callback_;
  void* const context_;
  Index outstanding_ = 0;
  std::deque<Messages> held_;
};

// What the program's "fetch" returns for these rows.
inline std::string packed_rows(const Matrix& X) {
  RowList list;
  for (Index i = 0; i < X.rows; ++i) list.add(i, X, i);
  return message_of(list);
}

}  // namespace widemargin::cluster
