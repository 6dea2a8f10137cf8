#pragma once

#include "sim/fabric/world.hpp"

// Simulated libibverbs. A function named after one of rdma-core's has its arguments, with handles already
// checked (provider.cpp), and returns a positive errno or, through refuse(), a null object.
namespace verbstorm::fabric {

// device.cpp
std::string device_name(const Port& port);
Device& plug_in(World& world, Port& port);
Context* open_context(World& world, Device& device);
void* make_list(World& world, std::size_t entries);
void free_list(World& world, void* list);
ibv_device** get_device_list(World& world, int* count);
const char* get_device_name(World& world, Device& device);
__be64 get_device_guid(World& world, Device& device);
int get_device_index(World& world, Device& device);
ibv_context* open_device(World& world, Device& device);
int close_device(World& world, Context& context);
int query_device(World& world, Context& context, ibv_device_attr& attributes);
int query_port(World& world, Context& context, std::uint8_t port, void* attributes, std::size_t size);
int query_port_compat(World& world, Context& context, std::uint8_t port, void* attributes);

// port_tables.cpp
int query_gid(World& world, Context& context, std::uint8_t port, int index, ibv_gid& gid);
int query_gid_ex(World& world, Context& context, std::uint32_t port, std::uint32_t index,
                 ibv_gid_entry& entry, std::uint32_t flags, std::size_t entry_size);
// These two return a count or an index, and fail as rdma-core's do.
ssize_t query_gid_table(World& world, Context& context, ibv_gid_entry* entries, std::size_t room,
                        std::uint32_t flags, std::size_t entry_size);
int get_pkey_index(World& world, Context& context, std::uint8_t port, __be16 pkey);
int query_gid_type(World& world, Context& context, std::uint8_t port, unsigned index, unsigned& type);
int query_pkey(World& world, Context& context, std::uint8_t port, int index, __be16& pkey);

// provider.cpp
void fill_tables(Context& context);

// async_events.cpp
void raise(World& world, Qp& qp, ibv_event_type type);
void raise(World& world, Cq& cq, ibv_event_type type);
void raise(World& world, Srq& srq, ibv_event_type type);
void raise(World& world, Device& device, ibv_event_type type, const Cable* cable = nullptr);
// Drops an object's unfetched events, and waits for the others to be acked.
void settle_async_events(World& world, Context& context, AckCount& count);
int get_async_event(World& world, Context& context, ibv_async_event& event);
void ack_async_event(World& world, ibv_async_event& event);

// memory.cpp
ibv_pd* alloc_pd(World& world, Context& context);
int dealloc_pd(World& world, Pd& pd);
ibv_mr* reg_mr(World& world, Pd& pd, void* address, std::size_t length, int access);
ibv_mr* reg_mr_iova(World& world, Pd& pd, void* address, std::size_t length, std::uint64_t iova,
                    std::int64_t access);
int rereg_mr(World& world, Mr& mr, int flags, Pd* pd, void* address, std::size_t length, int access);
int dereg_mr(World& world, Mr& mr);
ibv_mw* alloc_mw(World& world, Pd& pd, ibv_mw_type type);
int dealloc_mw(World& world, Mw& mw);
bool bind_window(Qp& qp, const Send& request);
bool invalidate(World& world, Qp& qp, std::uint32_t key);
// The memory behind a key, or null if the key does not open all of it for `access`.
std::byte* local_memory(World& world, const Pd& pd, const ibv_sge& sge, unsigned access);
std::byte* remote_memory(World& world, Qp& qp, const Send& request, unsigned access);

// address_handles.cpp
int find_route(World& world, const Context& context, const ibv_ah_attr& attributes, Route& route);
ibv_ah* create_ah(World& world, Pd& pd, ibv_ah_attr& attributes);
int init_ah_from_wc(World& world, Context& context, std::uint8_t port, ibv_wc& wc, ibv_grh& header,
                    ibv_ah_attr& attributes);
ibv_ah* create_ah_from_wc(World& world, Pd& pd, ibv_wc& wc, ibv_grh& header, std::uint8_t port);
int destroy_ah(World& world, Ah& ah);
ibv_grh routing_header(const Ah& ah);

// cq.cpp
std::uint32_t queue_size(const Profile& profile, std::uint32_t requested);
ibv_comp_channel* create_comp_channel(World& world, Context& context);
int destroy_comp_channel(World& world, CompChannel& channel);
ibv_cq* create_cq(World& world, Context& context, int size, void* user, CompChannel* channel, int vector);
int resize_cq(World& world, Cq& cq, int size);
int destroy_cq(World& world, Cq& cq);
int poll_cq(World& world, Cq& cq, int most, ibv_wc* into);
int req_notify_cq(World& world, Cq& cq, int solicited_only);
int get_cq_event(World& world, CompChannel& channel, ibv_cq*& cq, void*& user);
void ack_cq_events(World& world, ibv_cq* cq, unsigned count);
void complete_send(World& world, Qp& qp, const Send& request, ibv_wc_status status);
// Fills in the rest of `wc`, and frees the request.
void complete_receive(World& world, Qp& qp, Receive& request, ibv_wc wc, bool solicited = false);
void purge_completions(World& world, Qp& qp);

// srq.cpp
ibv_srq* create_srq(World& world, Pd& pd, ibv_srq_init_attr& attributes);
int modify_srq(World& world, Srq& srq, ibv_srq_attr& attributes, int mask);
int query_srq(World& world, Srq& srq, ibv_srq_attr& attributes);
int destroy_srq(World& world, Srq& srq);

// qp.cpp
ibv_qp* create_qp(World& world, Pd& pd, ibv_qp_init_attr& attributes);
int query_qp(World& world, Qp& qp, ibv_qp_attr& attributes, int mask, ibv_qp_init_attr& initial);
int destroy_qp(World& world, Qp& qp);
Qp* find_qp(World& world, std::uint32_t number);
void stop_timers(World& world, Qp& qp);
void discard_work(World& world, Qp& qp);

// qp_states.cpp
int modify_qp(World& world, Qp& qp, ibv_qp_attr& attributes, int mask);
void enter_error(World& world, Qp& qp);
void flush_soon(World& world, Qp& qp);

// post.cpp
int post_send(World& world, Qp& qp, ibv_send_wr* request, ibv_send_wr** bad);
// What would stop a chain from being posted whole, as ibv_wr_complete needs it to be.
int check_batch(World& world, Qp& qp, const ibv_send_wr& first);
int post_recv(World& world, Qp& qp, ibv_recv_wr* request, ibv_recv_wr** bad);
int post_srq_recv(World& world, Srq& srq, ibv_recv_wr* request, ibv_recv_wr** bad);
int bind_mw(World& world, Qp& qp, Mw& mw, ibv_mw_bind& bind);
void release(World& world, Send& request);
void release(World& world, Receive& request);

// requester.cpp
void ring_doorbell(World& world, Qp& qp);
// Does at once what the send queue would do in the next moments, as a driver on the caller's CPU does.
void catch_up(World& world, Qp& qp);

}  // namespace verbstorm::fabric
