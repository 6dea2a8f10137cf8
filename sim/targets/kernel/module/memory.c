// Allocations. The allocators have had these names since Linux 6.11, and are left alone before that.

#include <linux/mempool.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include "verbstorm.h"

#define ALLOCATOR(type, function, parameters, arguments, flags_)         \
  type vs_##function parameters {                                        \
    struct vs_call call = {.point = VS_alloc,                            \
                           .address = _RET_IP_,                          \
                           .may_sleep = gfpflags_allow_blocking(flags_), \
                           .may_fail = !((flags_) & __GFP_NOFAIL)};      \
    type made;                                                           \
    if (call_begin(&call)) return NULL;                                  \
    made = function arguments;                                           \
    call_end(&call, 0);                                                  \
    return made;                                                         \
  }                                                                      \
  EXPORT_SYMBOL_GPL(vs_##function)

ALLOCATOR(char*, kstrdup, (const char* text, gfp_t flags), (text, flags), flags | (text ? 0 : __GFP_NOFAIL));
ALLOCATOR(char*, kstrndup, (const char* text, size_t most, gfp_t flags), (text, most, flags), flags);

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
ALLOCATOR(void*, __kmalloc_noprof, (size_t size, gfp_t flags), (size, flags),
          flags | (size ? 0 : __GFP_NOFAIL));
ALLOCATOR(void*, __kmalloc_large_noprof, (size_t size, gfp_t flags), (size, flags), flags);
ALLOCATOR(void*, __kmalloc_cache_noprof, (struct kmem_cache * cache, gfp_t flags, size_t size),
          (cache, flags, size), flags);
ALLOCATOR(void*, __kmalloc_cache_node_noprof, (struct kmem_cache * cache, gfp_t flags, int node, size_t size),
          (cache, flags, node, size), flags);
ALLOCATOR(void*, __kmalloc_node_noprof, (DECL_BUCKET_PARAMS(size, bucket), gfp_t flags, int node),
          (PASS_BUCKET_PARAMS(size, bucket), flags, node), flags);
ALLOCATOR(void*, kmem_cache_alloc_noprof, (struct kmem_cache * cache, gfp_t flags), (cache, flags), flags);
ALLOCATOR(void*, kmemdup_noprof, (const void* bytes, size_t size, gfp_t flags), (bytes, size, flags), flags);
ALLOCATOR(void*, vmalloc_noprof, (unsigned long size), (size), GFP_KERNEL);
ALLOCATOR(void*, vzalloc_noprof, (unsigned long size), (size), GFP_KERNEL);
ALLOCATOR(void __percpu*, pcpu_alloc_noprof, (size_t size, size_t alignment, bool reserved, gfp_t flags),
          (size, alignment, reserved, flags), flags);
ALLOCATOR(mempool_t*, mempool_create_node_noprof,
          (int least, mempool_alloc_t* make, mempool_free_t* release, void* data, gfp_t flags, int node),
          (least, make, release, data, flags, node), flags);
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 18, 0)
ALLOCATOR(void*, __kvmalloc_node_noprof, (DECL_BUCKET_PARAMS(size, bucket), gfp_t flags, int node),
          (PASS_BUCKET_PARAMS(size, bucket), flags, node), flags);
#endif
#ifdef CONFIG_NUMA
ALLOCATOR(struct page*, alloc_pages_noprof, (gfp_t flags, unsigned order), (flags, order), flags);
#endif
#endif
