// Just enough of each interpreter for hotspur to take a file for it. One of PYTHON, RUBY and PHP is defined.
extern void elsewhere(const void *);
#define APART __attribute__((noinline))

#ifdef PYTHON
const unsigned long Py_Version = 0x030c01f0;
char _PyRuntime[64] = {1};
void _PyEval_EvalFrameDefault(void) { elsewhere(0); }
static void compress(void) { elsewhere(compress); }
static const void *methods[8] = {"compress", compress, (void *)1};
const void *module[9] = {[5] = "zlib", [8] = methods};
#endif

#ifdef RUBY
const char ruby_version[] = "3.4.1";
static __thread long *volatile context __attribute__((tls_model("initial-exec")));
long *volatile ruby_current_vm_ptr;
long rb_errinfo(void) { return context[14]; }
long rb_during_gc(void) { return ruby_current_vm_ptr[2] & 1; }
void rb_id2str(void) { elsewhere(ruby_current_vm_ptr); }
static APART void run(void) { elsewhere(run); }
void rb_fiber_resume(void) { run(); }
void rb_iseq_eval(void) { run(); }
void rb_iseq_eval_main(void) { elsewhere(0), run(); }
#endif

#ifdef PHP
char executor_globals[8];
void php_request_startup(void) { elsewhere("X-Powered-By: PHP/8.2.1"); }
void execute_ex(void) { elsewhere(0), elsewhere(0); }
void zend_execute(void) { execute_ex(); }
#endif
