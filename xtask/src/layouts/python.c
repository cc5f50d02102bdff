#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#if SINCE(14)
#include <internal/pycore_interpframe_structs.h>
#elif SINCE(11)
#include <internal/pycore_frame.h>
#endif

#include "probe.h"

// From 3.13 on, a build also states most offsets itself. The third column says where.
#if SINCE(13)
#define STATED(name, value, place)                                                                                     \
    printf("%s %lu %lu\n", #name, (unsigned long)(value), (unsigned long)offsetof(_Py_DebugOffsets, place))
#else
#define STATED(name, value, place) NUMBER(name, value)
#endif
#define PUBLISHED(name, type, member, place) STATED(name, offsetof(type, member), place)

static void threads(void) {
    PUBLISHED(first_interpreter, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    PUBLISHED(next_interpreter, PyInterpreterState, next, interpreter_state.next);
#if SINCE(11)
    PUBLISHED(first_thread, PyInterpreterState, threads.head, interpreter_state.threads_head);
#else
    FIELD(first_thread, PyInterpreterState, tstate_head);
#endif
    PUBLISHED(collector, PyInterpreterState, gc, interpreter_state.gc);
    PUBLISHED(collector_is_running, struct _gc_runtime_state, collecting, gc.collecting);
    PUBLISHED(thread_next, PyThreadState, next, thread_state.next);
    PUBLISHED(thread_interpreter, PyThreadState, interp, thread_state.interp);
    PUBLISHED(thread_id, PyThreadState, thread_id, thread_state.thread_id);
#if SINCE(13)
    PUBLISHED(thread_frame, PyThreadState, current_frame, thread_state.current_frame);
#elif SINCE(11)
    ABSENT(thread_frame);
#else
    FIELD(thread_frame, PyThreadState, frame);
#endif
#if SINCE(10) && !SINCE(13)
    FIELD(thread_c_frame, PyThreadState, cframe);
#else
    ABSENT(thread_c_frame);
#endif
#if SINCE(11) && !SINCE(13)
    FIELD(c_frame_frame, _PyCFrame, current_frame);
#else
    ABSENT(c_frame_frame);
#endif
#if SINCE(15)
    PUBLISHED(thread_base_frame, PyThreadState, base_frame, thread_state.base_frame);
#else
    ABSENT(thread_base_frame);
#endif
}

static void frames(void) {
#if SINCE(13)
    PUBLISHED(frame_caller, _PyInterpreterFrame, previous, interpreter_frame.previous);
    PUBLISHED(frame_code, _PyInterpreterFrame, f_executable, interpreter_frame.executable);
    PUBLISHED(frame_instruction, _PyInterpreterFrame, instr_ptr, interpreter_frame.instr_ptr);
#elif SINCE(11)
    FIELD(frame_caller, _PyInterpreterFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    FIELD(frame_caller, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#endif
#if SINCE(12)
    PUBLISHED(frame_mark, _PyInterpreterFrame, owner, interpreter_frame.owner);
    NUMBER(first_native_owner, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#elif SINCE(11)
    FIELD(frame_mark, _PyInterpreterFrame, is_entry);
    ABSENT(first_native_owner);
#else
    ABSENT(frame_mark);
    ABSENT(first_native_owner);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    PUBLISHED(frame_copy_index, _PyInterpreterFrame, tlbc_index, interpreter_frame.tlbc_index);
    PUBLISHED(code_copies, PyCodeObject, co_tlbc, code_object.co_tlbc);
    FIELD(copies_first, _PyCodeArray, entries);
#else
    ABSENT(frame_copy_index);
    ABSENT(code_copies);
    ABSENT(copies_first);
#endif
}

static void code(void) {
    PUBLISHED(code_file, PyCodeObject, co_filename, code_object.filename);
    PUBLISHED(code_first_line, PyCodeObject, co_firstlineno, code_object.firstlineno);
#if SINCE(11)
    PUBLISHED(code_name, PyCodeObject, co_qualname, code_object.qualname);
    PUBLISHED(code_instructions, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
#else
    FIELD(code_name, PyCodeObject, co_name);
    ABSENT(code_instructions);
#endif
#if SINCE(10)
    PUBLISHED(code_lines, PyCodeObject, co_linetable, code_object.linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(12)
    FIELD(code_version, PyCodeObject, co_version);
#else
    ABSENT(code_version);
#endif
}

static void objects(void) {
#ifdef Py_GIL_DISABLED
    FIELD(object_local_references, PyObject, ob_ref_local);
    FIELD(object_shared_references, PyObject, ob_ref_shared);
#else
    ABSENT(object_local_references);
    ABSENT(object_shared_references);
#endif
    PUBLISHED(bytes_len, PyVarObject, ob_size, bytes_object.ob_size);
    PUBLISHED(bytes_data, PyBytesObject, ob_sval, bytes_object.ob_sval);
    PUBLISHED(text_len, PyASCIIObject, length, unicode_object.length);
    PUBLISHED(text_state, PyASCIIObject, state, unicode_object.state);
    STATED(ascii_data, sizeof(PyASCIIObject), unicode_object.asciiobject_size);
    NUMBER(wide_data, sizeof(PyCompactUnicodeObject));
    BITS(text_width_bits, PyASCIIObject, offsetof(PyASCIIObject, state), state.kind);
    BITS(text_compact_bit, PyASCIIObject, offsetof(PyASCIIObject, state), state.compact);
    BITS(text_ascii_bit, PyASCIIObject, offsetof(PyASCIIObject, state), state.ascii);
    FIELD(module_name, PyModuleDef, m_name);
    FIELD(module_methods, PyModuleDef, m_methods);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_methods, PyTypeObject, tp_methods);
}

int main(void) {
    threads();
    frames();
    code();
    objects();
}
