// What the ICD loader sees: one symbol and a table.
#include <pthread.h>

#include "guest-frontend/opencl/entry.hpp"

namespace vmcg::opencl {
namespace {

// For what the device reports that it lacks. One that returns an object has its status last.
template <cl_int status, typename Returned, typename... Parameters>
void refuse(Returned (*&entry)(Parameters...)) {
    entry = []([[maybe_unused]] Parameters... arguments) -> Returned {
        if constexpr (std::is_same_v<Returned, cl_int>) {
            return status;
        } else if constexpr (!std::is_void_v<Returned> && !std::is_same_v<Returned, void*>) {
            report(status, std::get<sizeof...(Parameters) - 1>(std::tie(arguments...)));
            return nullptr;
        } else {
            return Returned();
        }
    };
}

template <cl_int status>
void refuse_all(auto&... entries) {
    (refuse<status>(entries), ...);
}

void add_refusals(cl_icd_dispatch& t) {
    refuse_all<CL_INVALID_OPERATION>(
        t.clSetCommandQueueProperty, t.clEnqueueNativeKernel, t.clCreatePipe, t.clSVMAlloc, t.clSVMFree,
        t.clEnqueueSVMFree, t.clEnqueueSVMMemcpy, t.clEnqueueSVMMemFill, t.clEnqueueSVMMap,
        t.clEnqueueSVMUnmap, t.clEnqueueSVMMigrateMem, t.clSetKernelArgSVMPointer, t.clSetKernelExecInfo,
        t.clGetKernelSubGroupInfo, t.clGetKernelSubGroupInfoKHR, t.clCreateProgramWithIL,
        t.clGetDeviceAndHostTimer, t.clGetHostTimer, t.clSetDefaultDeviceCommandQueue,
        t.clSetProgramReleaseCallback, t.clSetProgramSpecializationConstant, t.clGetGLContextInfoKHR,
        t.clCreateSubDevicesEXT, t.clRetainDeviceEXT, t.clReleaseDeviceEXT, t.clCreateFromEGLImageKHR,
        t.clEnqueueAcquireEGLObjectsKHR, t.clEnqueueReleaseEGLObjectsKHR, t.clCreateEventFromEGLSyncKHR);
    refuse_all<CL_INVALID_CONTEXT>(t.clCreateFromGLBuffer, t.clCreateFromGLTexture, t.clCreateFromGLTexture2D,
                                   t.clCreateFromGLTexture3D, t.clCreateFromGLRenderbuffer,
                                   t.clEnqueueAcquireGLObjects, t.clEnqueueReleaseGLObjects,
                                   t.clCreateEventFromGLsyncKHR);
    refuse_all<CL_INVALID_GL_OBJECT>(t.clGetGLObjectInfo, t.clGetGLTextureInfo);
    refuse_all<CL_INVALID_MEM_OBJECT>(t.clGetPipeInfo);
    refuse_all<CL_INVALID_VALUE>(t.clCreateSubDevices, t.clCreateProgramWithBuiltInKernels);
}

void* extension_function(const char* name) {
    const std::string_view wanted = name != nullptr ? name : "";
    // Loaders differ in which of these they ask for by name.
    return wanted == "clIcdGetPlatformIDsKHR" ? reinterpret_cast<void*>(dispatch_table()->clGetPlatformIDs)
           : wanted == "clGetPlatformInfo"    ? reinterpret_cast<void*>(dispatch_table()->clGetPlatformInfo)
                                              : nullptr;
}

cl_icd_dispatch make_table() {
    pthread_atfork([] { the_lock.lock(); }, [] { the_lock.unlock(); },
                   [] {
                       Session::abandon_after_fork();
                       the_lock.unlock();
                   });
    cl_icd_dispatch table{};
    for (const auto add :
         {add_platform_entries, add_context_entries, add_event_entries, add_buffer_entries, add_image_entries,
          add_map_entries, add_program_entries, add_kernel_entries, add_refusals}) {
        add(table);
    }
    table.clGetExtensionFunctionAddress = extension_function;
    table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id platform, const char* name) {
        return platform == the_platform() ? extension_function(name) : nullptr;
    };
    return table;
}

}  // namespace

const cl_icd_dispatch* dispatch_table() {
    static const cl_icd_dispatch table = make_table();
    return &table;
}

cl_int guarded_call(void (*body)(const void*), const void* closure) {
    const std::lock_guard lock(the_lock);
    const auto attempt = [](const auto& action) -> cl_int {
        try {
            action();
            return CL_SUCCESS;
        } catch (const Refused& refused) {
            return refused.code;
        } catch (const Malformed&) {
            return CL_OUT_OF_RESOURCES;
        } catch (const std::exception&) {  // no memory, or no thread
            return CL_OUT_OF_HOST_MEMORY;
        }
    };
    const cl_int status = attempt([&] { body(closure); });
    attempt([] { do_chores(parting_chores()); });
    return status;
}

}  // namespace vmcg::opencl

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(const char* name) {
    return vmcg::opencl::extension_function(name);
}
