// The stretch of code that syscall user dispatch lets through.
//
// The way back from a signal has the very bytes by which unwinders know it, and no unwind table.
asm(R"(
  .pushsection .text
  .macro load_call
    mov (%rdi), %rax
    mov 16(%rdi), %rsi
    mov 24(%rdi), %rdx
    mov 32(%rdi), %r10
    mov 40(%rdi), %r8
    mov 48(%rdi), %r9
    mov 8(%rdi), %rdi
  .endm
  .macro entry name
    .globl \name
    .hidden \name
    \name:
  .endm

  entry verbstorm_gate_begin
  entry verbstorm_gate
    .cfi_startproc
    load_call
    syscall
    ret
    .cfi_endproc

  entry verbstorm_gate_clone
    push %rbx
    mov %rsi, %rbx
    load_call
    syscall
    test %rax, %rax
    jz 1f
    pop %rbx
    ret
  1:
    xor %ebp, %ebp
    call *%rbx
    nop
  entry verbstorm_gate_sigreturn
    movq $15, %rax
    syscall
    ud2
  entry verbstorm_gate_end
  .popsection
)");
