// Makes OpenCL's entry points from plain functions, which take objects by reference and throw Refused.
#pragma once

#include <tuple>

#include "guest-frontend/opencl/objects.hpp"

namespace vmcg::opencl {

// Each fills in its own part of the table.
void add_platform_entries(cl_icd_dispatch& table);
void add_context_entries(cl_icd_dispatch& table);
void add_event_entries(cl_icd_dispatch& table);
void add_buffer_entries(cl_icd_dispatch& table);
void add_image_entries(cl_icd_dispatch& table);
void add_map_entries(cl_icd_dispatch& table);
void add_program_entries(cl_icd_dispatch& table);
void add_kernel_entries(cl_icd_dispatch& table);

// The values of queries.
template <typename T>
Bytes value(const T& scalar) {
    return {reinterpret_cast<const char*>(&scalar), sizeof(T)};  // NOLINT(bugprone-sizeof-expression)
}
template <typename T>
Bytes values(const std::vector<T>& list) {
    return {reinterpret_cast<const char*>(list.data()), list.size() * sizeof(T)};
}
inline Bytes text(std::string_view string) {
    return Bytes(string) + '\0';
}

inline void give(const Bytes& answer, size_t room, void* out, size_t* size) {
    if (out != nullptr) {
        require(room >= answer.size(), CL_INVALID_VALUE);
        answer.copy(static_cast<char*>(out), answer.size());
    }
    if (size != nullptr) {
        *size = answer.size();
    }
}

// A list of names and values that ends in 0, with the 0. Empty for a null list.
template <typename T>
std::vector<T> property_list(const T* properties, cl_int repeated) {
    std::vector<T> list;
    for (; properties != nullptr && properties[0] != 0; properties += 2) {
        for (size_t index = 0; index < list.size(); index += 2) {
            require(list[index] != properties[0], repeated);
        }
        list.insert(list.end(), properties, properties + 2);
    }
    list.resize(properties != nullptr ? list.size() + 1 : 0);
    return list;
}

cl_int guarded_call(void (*body)(const void*), const void* closure);

// Runs `body` under the lock, and returns its error.
template <typename Body>
cl_int guarded(const Body& body) {
    return guarded_call([](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body);
}

inline void report(cl_int status, cl_int* out) {
    if (out != nullptr) {
        *out = status;
    }
}

template <typename T>
struct Passed {
    using As = T;
    static T get(T given) { return given; }
};
template <typename T>
struct Passed<T&> {
    using As = typename T::Handle;
    static T& get(As handle) { return T::from(handle); }
};

template <typename T>
struct HandleOf {
    using Type = void*;
};
template <typename T>
struct HandleOf<std::shared_ptr<T>> {
    using Type = typename T::Handle;
};

template <auto function>
struct Entry;

// Each member adds the parameters with which one family of OpenCL's functions ends.
template <typename Returned, typename... Parameters, Returned (*function)(Parameters...)>
struct Entry<function> {
    static Returned invoke(typename Passed<Parameters>::As... arguments) {
        return std::apply(function, std::tuple<Parameters...>{Passed<Parameters>::get(arguments)...});
    }

    static cl_int plain(typename Passed<Parameters>::As... arguments) {
        return guarded([&] { invoke(arguments...); });
    }

    static typename HandleOf<Returned>::Type creator(typename Passed<Parameters>::As... arguments,
                                                     cl_int* status) {
        typename HandleOf<Returned>::Type handle = nullptr;
        report(guarded([&] { handle = invoke(arguments...)->hand_out(); }), status);
        return handle;
    }

    static cl_int query(typename Passed<Parameters>::As... arguments, size_t room, void* out, size_t* size) {
        return guarded([&] { give(invoke(arguments...), room, out, size); });
    }

    static cl_int command(typename Passed<Parameters>::As... arguments, cl_uint count, const cl_event* events,
                          cl_event* event) {
        return guarded([&] { enqueue_work(arguments..., count, events, event); });
    }

    static void* mapper(typename Passed<Parameters>::As... arguments, cl_uint count, const cl_event* events,
                        cl_event* event, cl_int* status) {
        void* address = nullptr;
        report(guarded([&] { address = enqueue_work(arguments..., count, events, event); }), status);
        return address;
    }

private:
    static void* enqueue_work(typename Passed<Parameters>::As... arguments, cl_uint count,
                              const cl_event* events, cl_event* event) {
        CommandQueue& queue = CommandQueue::from(std::get<0>(std::tie(arguments...)));
        WaitList wait_list = wait_list_for(queue, count, events);
        Work work = invoke(arguments...);
        void* address = work.host.data;
        enqueue(queue, std::move(work), std::move(wait_list), event);
        return address;
    }
};

}  // namespace vmcg::opencl
