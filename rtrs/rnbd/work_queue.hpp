#pragma once

#include <cassert>
#include <functional>
#include <vector>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::rnbd {

// Runs jobs that may wait for a disk, oldest first, on threads that it starts when it needs them.
template <typename Job>
class WorkQueue {
 public:
  // The caller sees to it that no more than `capacity` jobs wait at once.
  WorkQueue(const char* name, std::size_t capacity, std::size_t max_threads, std::function<void(Job&)> run)
      : name_(name), ring_(capacity), max_threads_(max_threads), run_(std::move(run)) {
    threads_.reserve(max_threads);
  }
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // Finishes the jobs that are left.
  ~WorkQueue() {
    {
      const rt::Lock lock(mutex_);
      stopping_ = true;
      changed_.notify_all();
    }
    threads_.clear();
  }

  // Leaves the job with the caller if there is no thread to run it.
  [[nodiscard]] bool push(Job& job) {
    rt::Lock lock(mutex_);
    if (waiting_ >= idle_threads_ && threads_.size() < max_threads_) {
      rt::Thread thread(name_, [this] { work(); });
      if (thread.running()) threads_.push_back(std::move(thread));
    }
    if (threads_.empty()) return false;
    assert(waiting_ < ring_.size());
    ring_[(oldest_ + waiting_++) % ring_.size()] = std::move(job);
    lock.unlock();  // Or the thread would wake only to wait for it.
    changed_.notify_one();
    return true;
  }

 private:
  void work() {
    rt::Lock lock(mutex_);
    while (true) {
      ++idle_threads_;
      changed_.wait(lock, [this] { return waiting_ > 0 || stopping_; });
      --idle_threads_;
      if (waiting_ == 0) return;
      run_oldest(lock);
      lock.lock();
    }
  }

  // The job is destroyed with the lock released.
  void run_oldest(rt::Lock& lock) {
    Job job = std::move(ring_[oldest_]);
    oldest_ = (oldest_ + 1) % ring_.size();
    --waiting_;
    lock.unlock();
    run_(job);
  }

  const char* name_;
  std::vector<Job> ring_;
  std::size_t max_threads_;
  std::function<void(Job&)> run_;

  rt::Mutex mutex_;
  rt::Condition changed_;
  std::size_t oldest_ = 0;
  std::size_t waiting_ = 0;
  std::size_t idle_threads_ = 0;
  bool stopping_ = false;
  std::vector<rt::Thread> threads_;
};

}  // namespace rtrs::rnbd
