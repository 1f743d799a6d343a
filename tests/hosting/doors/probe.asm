; A DOS program that runs the calls in SCRIPT.BIN, and appends each call's results to RESULTS.BIN.
;
; A call is a record of an interrupt number, AX, BX, CX and DX as words, and then a 32-byte buffer.
; A result is the same record after the call, with the flags in place of the interrupt number.
; DI and ES point at the buffer. A CX or DX of FFF0h is replaced by the buffer's address, and a DX of
; FFF1h by that of `count_call`. Interrupt F0h is a service of this program: see `handle_service`.
        cpu     186
        org     100h

RECORD_BYTES    equ     42

        mov     ax, 25F0h
        mov     dx, handle_service
        int     21h
        mov     ax, 3D00h
        mov     dx, script_name
        int     21h
        mov     [script_handle], ax
        mov     ah, 3Ch
        xor     cx, cx
        mov     dx, results_name
        int     21h
        mov     [results_handle], ax
next_call:
        mov     ah, 3Fh
        mov     bx, [script_handle]
        mov     cx, RECORD_BYTES
        mov     dx, record
        int     21h
        test    ax, ax
        jnz     .load
        ret
.load:  mov     al, [record]
        mov     [.call + 1], al
        mov     di, buffer
        mov     ax, [record + 2]
        mov     bx, [record + 4]
        mov     cx, [record + 6]
        mov     dx, [record + 8]
        cmp     cx, 0FFF0h
        jne     .check_dx
        mov     cx, di
.check_dx:
        cmp     dx, 0FFF0h
        jne     .check_routine
        mov     dx, di
.check_routine:
        cmp     dx, 0FFF1h
        jne     .ready
        mov     dx, count_call
.ready: xor     si, si                  ; SI:DI is a record lock's length. Also clears the carry flag.
        jmp     .call                   ; discards the prefetched interrupt number
.call:  int     0
        pushf
        pop     word [record]
        mov     [record + 2], ax
        mov     [record + 4], bx
        mov     [record + 6], cx
        mov     [record + 8], dx
        mov     ah, 40h
        mov     bx, [results_handle]
        mov     cx, RECORD_BYTES
        mov     dx, record
        int     21h
        jmp     next_call

count_call:
        inc     word [cs:call_count]
        retf

; AH selects the service.
handle_service:
        sti
        cmp     ah, 1
        jb      .read_port
        je      .write_port
        cmp     ah, 3
        jb      .sleep
        je      .read_call_count
        cmp     ah, 5
        jb      .wait_for_status
        je      .read_memory
        xor     ax, ax                  ; 6: return the INT 14h vector in BX:DX
        mov     ds, ax
        lds     dx, [14h * 4]
        mov     bx, ds
        jmp     .copy
.read_port:                             ; 0: read port DX into AL
        in      al, dx
        iret
.write_port:                            ; 1: write AL to port DX
        out     dx, al
        iret
.sleep: push    40h                     ; 2: wait for CX timer ticks
        pop     ds
        add     cx, [6Ch]
.tick:  hlt
        cmp     [6Ch], cx
        js      .tick
        jmp     .restore
.read_call_count:                       ; 3: return the calls of `count_call` in AX, and reset it
        xor     ax, ax
        xchg    ax, [call_count]
        iret
.wait_for_status:                       ; 4: wait until the FOSSIL status masked by BX equals CX
        mov     ah, 3
        int     14h
        and     ax, bx
        cmp     ax, cx
        jne     .wait_for_status
        iret
.read_memory:                           ; 5: copy the memory at BX:DX to the buffer
        mov     ds, bx
.copy:  mov     si, dx
        mov     cx, 32
        rep movsb
.restore:
        push    cs
        pop     ds
        iret

script_name:    db      "SCRIPT.BIN", 0
results_name:   db      "RESULTS.BIN", 0
script_handle:  dw      0
results_handle: dw      0
call_count:     dw      0
record:         times 10 db 0
buffer:         times 32 db 0
