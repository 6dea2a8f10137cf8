#pragma once

#include "sim/fabric/verbs/buffer.hpp"

// What a queue pair does with a request that reaches it.
namespace verbstorm::fabric {

// The QP that would take a packet sent along `route`, or null if it would be dropped.
Qp* find_responder(World& world, Route& route, std::uint32_t number);

// Returns the status for the sender: IBV_WC_RNR_RETRY_EXC_ERR stands for one RNR NAK. `local` is the sender's
// memory: the payload, or the place for what is read.
ibv_wc_status respond(World& world, Qp& responder, const Send& request, Buffer& local);

void receive_datagram(World& world, Qp& responder, const Qp& sender, const Send& request,
                      const Buffer& payload);

}  // namespace verbstorm::fabric
