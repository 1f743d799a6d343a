; A resident program that mirrors the DOS screen and keyboard on COM2, for DosScreen in dos.py.
; To assemble: nasm -o console.com console.asm
;
; Output: for each changed row, its index followed by its 160 bytes of video memory. Row 25 is the
; cursor: its first two bytes are the cursor's column and row.
; Input: for each key, its character followed by its scan code.
;
; It sends the whole screen at start-up, so running it a second time flushes the final screen.

        cpu     186
        org     100h

DATA_PORT           equ     2F8h
LINE_CONTROL_PORT   equ     DATA_PORT + 3
LINE_STATUS_PORT    equ     DATA_PORT + 5
ROW_COUNT           equ     25
COLUMN_COUNT        equ     80

        jmp     start

previous_timer_handler:
        dd      0
pending_character:
        dw      0                       ; the character awaiting its scan code, plus 100h, or 0
cursor_row:
        times COLUMN_COUNT dw 0

handle_timer_tick:
        pusha
        push    ds
        push    es
        call    send_changed_rows
        call    read_key
        pop     es
        pop     ds
        popa
        jmp     far [cs:previous_timer_handler]

send_changed_rows:
        cld
        push    cs
        pop     es
        push    40h
        pop     ds
        mov     ax, [50h]               ; the cursor position in the BIOS data area
        mov     [cs:cursor_row], ax
        push    0B800h
        pop     ds
        xor     si, si
        mov     di, last_sent_screen
        xor     bl, bl
.next:  call    send_row_if_changed
        cmp     bl, ROW_COUNT
        jb      .next
        push    cs
        pop     ds
        mov     si, cursor_row          ; fall through to send_row_if_changed

; Send row BL from DS:SI if it differs from its copy at ES:DI, and advance BL, SI and DI.
send_row_if_changed:
        pusha
        mov     cx, COLUMN_COUNT
        repe cmpsw
        popa
        je      .done
        pusha
        mov     al, bl
        call    send_byte
        mov     cx, 2 * COLUMN_COUNT
.byte:  lodsb
        stosb
        call    send_byte
        loop    .byte
        popa
.done:  add     si, 2 * COLUMN_COUNT
        add     di, 2 * COLUMN_COUNT
        inc     bl
        ret

send_byte:
        mov     ah, al
        mov     dx, LINE_STATUS_PORT
.wait:  in      al, dx
        test    al, 20h
        jz      .wait
        mov     al, ah
        mov     dx, DATA_PORT
        out     dx, al
        ret

; Read one key. Poll briefly for each byte, because one byte per timer tick would be too slow.
read_key:
        mov     cx, 100
        mov     dx, LINE_STATUS_PORT
.wait:  in      al, dx
        test    al, 1
        loopz   .wait
        jz      .done
        mov     dx, DATA_PORT
        in      al, dx
        mov     ah, 1
        xchg    ax, [pending_character]
        test    ah, ah
        jz      read_key
        mov     cl, al
        mov     ch, [pending_character]
        mov     word [pending_character], 0
        mov     ah, 5                   ; store CX in the BIOS keyboard buffer
        int     16h
.done:  ret

start:
        mov     dx, LINE_CONTROL_PORT   ; 115,200 baud and 8 bits
        mov     al, 80h
        out     dx, al
        mov     dx, DATA_PORT
        mov     al, 1
        out     dx, al
        inc     dx
        xor     al, al
        out     dx, al
        mov     dx, LINE_CONTROL_PORT
        mov     al, 3
        out     dx, al
        mov     di, last_sent_screen
        mov     cx, (ROW_COUNT + 1) * COLUMN_COUNT
        mov     ax, 0FFFFh
        rep stosw
        cli
        call    send_changed_rows
        sti
        mov     ax, 3508h               ; hook the timer interrupt
        int     21h
        mov     [previous_timer_handler], bx
        mov     [previous_timer_handler + 2], es
        mov     dx, handle_timer_tick
        mov     ax, 2508h
        int     21h
        mov     dx, last_sent_screen + 2 * COLUMN_COUNT * (ROW_COUNT + 1)
        int     27h                     ; stay resident

last_sent_screen:                       ; the screen as it was last sent
